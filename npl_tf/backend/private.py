"""Every private API of TensorFlow or Keras that npl_tf uses. Each has a test of its own."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.python.eager import record


def in_xla() -> bool:
    """Whether the code being traced will be compiled."""
    return tf.__internal__.get_enclosing_xla_context() is not None


def as_computed(tensor: tf.Tensor) -> tf.Tensor:
    """The same tensor, whose computation XLA may not fold into that of its users."""
    return tf.ensure_shape(xla.optimization_barrier(tensor)[0], tensor.shape)


def is_recording() -> bool:
    """Whether any gradient tape is open."""
    return record.could_possibly_record()


def without_recording() -> Any:
    """A context that hides its operations from every gradient tape."""
    return record.stop_recording()


def captured_tensors(function: Any) -> list[tf.Tensor]:
    """What a concrete function reads from outside itself."""
    return function.captured_inputs


def direct_call(function: Any) -> Callable[..., Sequence[tf.Tensor]]:
    """A concrete function from tensors to a flat list, without the cost of matching arguments."""
    call, captured = function.inference_fn.call_flat, captured_tensors(function)
    return lambda *tensors: call(*tensors, *captured)


def on_one_thread(function: Callable[..., Any], *arguments: Any) -> Any:
    """Traces a call in which the CPU runs the operations one by one, without a scheduler.

    For many tiny operations that is twice as fast. The graph needs `keep_loops_whole`.
    """
    # Inlined, it would run on its caller's executor.
    apart = tf.function(function, autograph=False, experimental_attributes={"_noinline": True})
    with tf.device("CPU"), tf.experimental.function_executor_type("SINGLE_THREADED_EXECUTOR"):
        return apart(*arguments)


def keep_loops_whole(graph: Any) -> None:
    """Stops a GraphDef's loops and branches from becoming switches, which need the scheduler."""
    for function in graph.library.function:
        for node in function.node_def:
            node.attr.pop("_lower_using_switch_merge", None)


class BuiltModel(keras.Model):
    """A model that builds and compiles itself, so that Keras must do neither."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.supports_jit = False

    def _maybe_symbolic_build(self, *_: Any, **__: Any) -> None:
        """Keras's own attempt fails across workers."""
