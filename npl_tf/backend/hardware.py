"""What differs between a CPU and a GPU."""

import tensorflow as tf

from npl_tf.backend.private import in_xla

# Batches are checked and shaped where they come from, so that no choice waits for a GPU.
HOST = "/device:CPU:0"

# A GPU's step takes about as long for this many times the rows: launching kernels is its cost.
_GPU_ROWS = 16


def on_gpu() -> bool:
    """Whether TensorFlow places the compiled programs on a GPU."""
    return bool(tf.config.get_visible_devices("GPU"))


def widened(size: int) -> int:
    """A limit on a batch, for work whose result does not depend on how it is batched."""
    return size * _GPU_ROWS if on_gpu() else size


def needs_fixed_loops() -> bool:
    """XLA on a GPU copies a loop's condition to the host each turn, unless it knows the count."""
    return in_xla() and on_gpu()
