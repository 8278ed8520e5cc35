"""Turns a batch of infix expressions into trees, in TensorFlow operations and with no loop."""

import numpy as np
import tensorflow as tf

_LEAF = 2**30  # above every operator's rank
_BRACKET = _LEAF + 1


def _is_in(characters: tf.Tensor, wanted: str) -> tf.Tensor:
    return tf.gather(np.isin(np.arange(256), list(wanted.encode())), characters)


def _depths(characters: tf.Tensor) -> tf.Tensor:
    opens, closes = (tf.cast(_is_in(characters, bracket), tf.int32) for bracket in "()")
    return tf.cumsum(opens - closes, axis=1)


def are_balanced(characters: tf.Tensor) -> tf.Tensor:
    """Whether the brackets match in each row of int32 `[batch, position]` ASCII codes."""
    depths = _depths(characters)
    return tf.reduce_all(depths >= 0, axis=1) & (depths[:, -1] == 0)


def to_trees(characters: tf.Tensor, max_width: int) -> tuple[tf.Tensor, tf.Tensor]:
    """Each position's left child, right child and parent, `[batch, position, 3]`, and the roots.

    A node that lacks a neighbour has itself there. `characters` are well-formed expressions,
    padded with zeros to at most `max_width`.

    An operator ranks by its depth in brackets and then by how tightly it binds. A node's parent is
    the higher of the nearest lower operators on each side; of two equal ones, the right is lower.
    """
    batch, width = tf.unstack(tf.shape(characters))
    ranks = 2 * _depths(characters) + tf.cast(_is_in(characters, "*/"), tf.int32)
    ranks = tf.where(_is_in(characters, "+-*/"), ranks, _BRACKET)
    ranks = tf.where(_is_in(characters, "0123456789"), _LEAF, ranks)
    own = tf.broadcast_to(tf.range(width), [batch, width])

    def at(table: tf.Tensor, positions: tf.Tensor) -> tf.Tensor:
        """Beyond either end, the rank is lower than any."""
        padded = tf.pad(table, [[0, 0], [1, 1]], constant_values=-1)
        return tf.gather(padded, tf.clip_by_value(positions + 1, 0, width + 1), batch_dims=1)

    # lowest[k] is the lowest rank among the 2^k positions that start at each.
    lowest = [ranks]
    for power in range(max_width.bit_length() - 1):
        lowest.append(tf.minimum(lowest[-1], at(lowest[-1], own + 2**power)))
    left, right = own - 1, own + 1
    for power, table in reversed(list(enumerate(lowest))):
        left -= tf.where(at(table, left + 1 - 2**power) >= ranks, 2**power, 0)
        right += tf.where(at(table, right) > ranks, 2**power, 0)

    is_node = ranks != _BRACKET
    is_root = is_node & (left < 0) & (right >= width)
    is_right_child = at(ranks, left) >= at(ranks, right)
    parents = tf.where(is_node & ~is_root, tf.where(is_right_child, left, right), own)
    rows = tf.broadcast_to(tf.range(batch)[:, None], [batch, width])
    sides = tf.where(parents == own, 0, tf.cast(is_right_child, tf.int32))
    # Each child adds its distance to its parent's entry, which starts as the parent itself.
    children = tf.tensor_scatter_nd_add(
        tf.stack([own, own], axis=-1), tf.stack([rows, parents, sides], axis=-1), own - parents
    )
    roots = tf.argmax(is_root, axis=1, output_type=tf.int32)
    return tf.concat([children, parents[..., None]], axis=-1), roots
