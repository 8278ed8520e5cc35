"""Tensors of strings. Nothing here raises, whatever a string holds."""

from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

Tensors = Mapping[str, tf.Tensor]
Faults = Mapping[str, tf.Tensor]  # from a cause to the rows that have it, bool [batch]


def texts(*values: str) -> np.ndarray:
    return np.array(values, object)


def any_fault(faults: Faults) -> tf.Tensor:
    return tf.reduce_any(tf.stack(list(faults.values())), axis=0)


def longest(strings: tf.Tensor) -> tf.Tensor:
    """The most bytes in any of them, and at least 1."""
    return tf.maximum(tf.reduce_max(tf.strings.length(strings)), 1)


def to_characters(strings: tf.Tensor, width: int | tf.Tensor) -> tf.Tensor:
    """int32 `[..., width]`: each string's bytes, cut or padded with zeros."""
    return tf.cast(tf.io.decode_raw(strings, tf.uint8, fixed_length=width), tf.int32)


def look_up(values: tf.Tensor, known: Sequence[str]) -> tf.Tensor:
    """Each string's index in `known`, or -1."""
    # Unique numbers strings in the order of their first appearance, by hashing.
    known_texts = tf.constant(list(known), tf.string)
    _, indices = tf.unique(tf.concat([known_texts, tf.reshape(values, [-1])], axis=0))
    indices = tf.reshape(indices[len(known) :], tf.shape(values))
    return tf.ensure_shape(tf.where(indices < len(known), indices, -1), values.shape)
