"""Samples the operation when a run meets an observation again.

A greedy copy of a noisy demonstrator walks in circles, and a sample leads it out. A run's memory
is int32 `[MEMORY_SIZE]`: its random state, then hashes of its last observations, the newest first.
All of this works with and without XLA.
"""

import numpy as np
import tensorflow as tf

from npl_tf.backend.tensors import choose_rows, mix_bits
from npl_tf.layers.choices import Choices

MEMORY_SIZE = 256


def new_memory(seeds: tf.Tensor) -> tf.Tensor:
    """`[batch, MEMORY_SIZE]` for runs that have seen nothing, from int32 `[batch]`."""
    return tf.pad(seeds[:, None], [[0, 0], [0, MEMORY_SIZE - 1]])


def repeat_noise(
    choices: Choices, rows: tf.Tensor, memory: tf.Tensor, active: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """The noise to add to the logits, `[batch, choice]`, and the memory with `rows` in it.

    Args:
        choices: The controller's.
        rows: float32 `[batch, observation_size]`.
        memory: From `new_memory`, or from the run's last step.
        active: bool `[batch]`. The other runs keep their memory.
    """
    cells = tf.bitcast(tf.where(tf.math.is_nan(rows), np.inf, rows), tf.uint32)
    places = mix_bits(tf.constant(np.arange(1, rows.shape[1] + 1, dtype=np.uint32)))
    mark = tf.reduce_sum(tf.bitcast(mix_bits(cells + places), tf.int32), axis=1, keepdims=True)
    mark = tf.bitwise.bitwise_or(mark, 1)  # 0 is an empty place in the memory
    state = mix_bits(tf.bitcast(memory[:, :1] + mark, tf.uint32))

    # The largest logit, after Gumbel noise is added to each, is a sample from their softmax.
    bits = mix_bits(state + np.arange(choices.size, dtype=np.uint32))
    uniform = (tf.cast(tf.bitwise.right_shift(bits, 9), tf.float32) + 0.5) / 2**23
    of_operations = np.zeros(choices.size, bool)
    of_operations[choices.operation_columns] = True
    repeated = tf.reduce_any(memory[:, 1:] == mark, axis=1, keepdims=True)
    noise = tf.where(repeated & of_operations, -tf.math.log(-tf.math.log(uniform)), 0.0)
    after = tf.concat([tf.bitcast(state, tf.int32), mark, memory[:, 1:-1]], axis=1)
    return noise, choose_rows(active, after, memory)
