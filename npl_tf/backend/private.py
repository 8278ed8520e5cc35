"""Every private API of TensorFlow or Keras that npl_tf uses. Each has a test of its own."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf
from tensorflow.python.eager import record


def in_xla() -> bool:
    """Whether the code being traced will be compiled."""
    return tf.__internal__.get_enclosing_xla_context() is not None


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


class BuiltModel(keras.Model):
    """A model that builds and compiles itself, so that Keras must do neither."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.supports_jit = False

    def _maybe_symbolic_build(self, *_: Any, **__: Any) -> None:
        """Keras's own attempt fails across workers."""
