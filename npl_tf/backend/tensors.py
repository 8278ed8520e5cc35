"""Operations that models, worlds and decoders share. They are fast without XLA too."""

from typing import Any

import tensorflow as tf

from npl_tf.backend import hardware
from npl_tf.backend.private import as_computed, in_xla


def set_entries(tensor: tf.Tensor, indices: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    """`tf.tensor_scatter_nd_update` for distinct indices and finite entries, without a copy."""
    if in_xla():
        return tf.tensor_scatter_nd_update(tensor, indices, values)
    # TensorFlow's own CPU kernel copies the whole tensor every time. This one reuses it.
    for change in (-tf.gather_nd(tensor, indices), values):
        tensor = tf.raw_ops.ScatterNdNonAliasingAdd(input=tensor, indices=indices, updates=change)
    return tensor


def choose_rows(condition: tf.Tensor, ones: tf.Tensor, others: tf.Tensor) -> tf.Tensor:
    """`tf.where` with a bool `[rows]`, which is several times as fast as one that broadcasts."""
    return tf.raw_ops.Select(condition=condition, x=ones, y=others)


def product(rows: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """`rows @ kernel`, with a faster gradient: XLA on a CPU is slow if the left side is turned."""

    @tf.custom_gradient
    def multiply(rows: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Any]:
        def gradient(change: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            turned = as_computed(tf.transpose(rows))
            return tf.matmul(change, kernel, transpose_b=True), turned @ change

        return rows @ kernel, gradient

    return multiply(rows, kernel) if in_xla() and not hardware.on_gpu() else rows @ kernel


def power_of_two(size: tf.Tensor, smallest: int) -> tf.Tensor:
    """Rounds a size up to one of a few, since XLA compiles again for each shape."""
    powers = tf.constant([1 << power for power in range(31) if 1 << power >= smallest])
    return tf.reduce_min(tf.where(powers >= size, powers, powers[-1]))


def resize(tensor: tf.Tensor, axis: int, size: tf.Tensor) -> tf.Tensor:
    """Cuts or zero-pads one axis."""
    tensor = tensor[(slice(None),) * axis + (slice(size),)]
    padding = [[0, 0] for _ in range(tensor.shape.rank)]
    padding[axis][1] = size - tf.shape(tensor)[axis]
    return tf.pad(tensor, padding)


def mix_bits(bits: tf.Tensor) -> tf.Tensor:
    """Scrambles uint32 numbers with MurmurHash3's finaliser."""
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        bits = tf.bitwise.bitwise_xor(bits, tf.bitwise.right_shift(bits, shift)) * factor
    return bits


def hashed_noise(shape: tf.Tensor, seed: tf.Tensor, dtype: str) -> tf.Tensor:
    """Uniform, with a deviation of 1. On a CPU, XLA's own generators double a step's time."""
    first, second = tf.unstack(tf.cast(seed, tf.uint32), 2)
    start = mix_bits(first + mix_bits(second))
    bits = mix_bits(tf.cast(tf.range(tf.reduce_prod(shape)), tf.uint32) + start)
    return tf.reshape(tf.cast(tf.bitcast(bits, tf.int32), dtype) * (3**0.5 / 2**31), shape)
