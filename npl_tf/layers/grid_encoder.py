"""Sums up a grid in a vector: what is in it, and where."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf


@keras.saving.register_keras_serializable(package="npl_tf")
class GridEncoder(keras.layers.Layer):
    """Encodes grids, `[batch, height, width, channel]`, as `[batch, output_size]`.

    For each marker, it reports its coordinates and its cell. The rest is the *detail*. A 3×3
    convolution describes each cell's surroundings, the markers' too. Each attention head finds a
    place, and reports its coordinates, its cell and its surroundings. A maximum over all places
    adds what occurs anywhere.

    >>> GridEncoder(filters=8, heads=2)(tf.zeros([3, 6, 6, 5])).shape
    TensorShape([3, 38])

    Args:
        filters: The size of a description of surroundings.
        heads: The number of attention heads.
        markers: Channels that are positive at one place at most, such as an agent's.
        detail: False gives zeros for the detail, if there is a marker. A model then has less
            to memorise a few traces by.
    """

    def __init__(
        self,
        *,
        filters: int = 16,
        heads: int = 4,
        markers: Sequence[int] = (),
        detail: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.filters = filters
        self.heads = heads
        self.markers = tuple(markers)
        self.detail = detail
        self.surroundings = keras.layers.Dense(filters, activation="relu", dtype=self.dtype)
        self.attention = keras.layers.Dense(heads, use_bias=False, dtype=self.dtype)

    def build(self, grids_shape: Sequence[Any]) -> None:
        _, height, width, channels = grids_shape
        axes = np.meshgrid(np.linspace(-1, 1, height), np.linspace(-1, 1, width), indexing="ij")
        self._coordinates = np.stack(axes, axis=-1).astype(self.dtype)
        self._features = channels + 2 + self.filters
        self.output_size = (self.heads + len(self.markers)) * self._features + self.filters
        self.surroundings.build((None, 9 * channels))
        self.attention.build((None, self._features))

    def call(self, grids: tf.Tensor) -> tf.Tensor:
        _, height, width, channels = grids.shape
        cells = tf.reshape(grids, [-1, height * width, channels])
        if not self.markers:
            return self._details(
                grids, tf.zeros([tf.shape(cells)[0], 0, height * width], cells.dtype)
            )
        marked = tf.cast(tf.stack([cells[..., i] for i in self.markers], axis=1) > 0, cells.dtype)
        marked /= tf.maximum(tf.reduce_sum(marked, axis=-1, keepdims=True), 1)
        found = tf.concat([marked @ cells, marked @ self._coordinates.reshape(-1, 2)], axis=-1)
        found = tf.reshape(found, [-1, len(self.markers) * (channels + 2)])
        if self.detail:
            return tf.concat([found, self._details(grids, marked)], axis=1)
        return tf.pad(found, [[0, 0], [0, self.output_size - found.shape[1]]])

    def _details(self, grids: tf.Tensor, marked: tf.Tensor) -> tf.Tensor:
        """`marked` is `[batch, marker, place]`."""
        _, height, width, _ = grids.shape
        padded = tf.pad(grids, [[0, 0], [1, 1], [1, 1], [0, 0]])
        # The 3×3 convolution as a dense layer on shifted copies: XLA's own is slow on a CPU.
        shifts = [padded[:, y : y + height, x : x + width] for y in range(3) for x in range(3)]
        surroundings = self.surroundings(tf.concat(shifts, axis=-1))
        coordinates = tf.zeros_like(grids[..., :1]) + self._coordinates
        places = tf.concat([grids, coordinates, surroundings], axis=-1)
        places = tf.reshape(places, [-1, height * width, self._features])
        # One place must outweigh all the others, which takes logits that grow with their number.
        logits = self.attention(places) * np.log1p(height * width)
        found = tf.nn.softmax(tf.transpose(logits, [0, 2, 1])) @ places
        parts = [found, tf.reduce_max(surroundings, axis=[1, 2])[:, None]]
        parts.append(marked @ places[..., -self.filters :])
        count = tf.shape(grids)[0]
        return tf.concat([tf.reshape(p, [count, p.shape[1] * p.shape[2]]) for p in parts], axis=1)

    def get_config(self) -> dict[str, Any]:
        options = {key: getattr(self, key) for key in ("filters", "heads", "markers", "detail")}
        return {**super().get_config(), **options}
