"""What the memory models share: one path from a batch to its outputs, in Python and when served."""

import abc
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np
import tensorflow as tf

from npl_tf.backend import replicas
from npl_tf.backend.hardware import HOST
from npl_tf.backend.strings import Tensors
from npl_tf.backend.tensors import power_of_two, resize
from npl_tf.errors import InputError
from npl_tf.model.compiled import CompiledModel, batch_in
from npl_tf.serving.signature import OK, Served, Signature, only_where


class Judged(NamedTuple):
    """For each example, how many parts of its answer are wrong, and how many it has."""

    solved: np.ndarray
    wrong: np.ndarray
    parts: np.ndarray


class MemoryModel(CompiledModel, abc.ABC):
    """`fit`, `evaluate` and `predict` take padded batches of examples, which are dictionaries.

    The host encodes and checks a batch, an XLA program runs on the numbers, and the host decodes.

    Args:
        options: The subclass's own arguments, for its config.
    """

    INPUTS: ClassVar[tuple[str, ...]]  # the keys of an example that `predict` needs
    PARTS: ClassVar[str]  # what an answer consists of
    # For each encoded tensor, the least size of each axis after the first that varies.
    _LEAST_SIZES: ClassVar[Mapping[str, tuple[int, ...]]]

    def __init__(self, options: dict[str, Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        for name, value in options.items():
            if type(value) is int and value < 1:
                raise InputError(f"{name} must be at least 1, got {value}")
        self._options = lambda: options  # out of Keras's sight, which would track every item

    @property
    @abc.abstractmethod
    def example_spec(self) -> dict[str, tf.TensorSpec]:
        """Of a batch of whole examples."""

    @abc.abstractmethod
    def encode(self, batch: Tensors, with_answers: bool) -> tuple[Tensors, tf.Tensor]:
        """A batch as numbers, and each row's status. No row, however bad, makes it raise."""

    @abc.abstractmethod
    def losses_of(self, encoded: Tensors) -> tf.Tensor:
        """`[row]`."""

    def training_losses(self, encoded: Tensors) -> tf.Tensor:
        """The same, with any noise that only training has."""
        return self.losses_of(encoded)

    @abc.abstractmethod
    def infer(self, encoded: Tensors) -> Tensors:
        """The answers as numbers, from the inputs alone."""

    @abc.abstractmethod
    def decode(self, batch: Tensors, inferred: Tensors) -> dict[str, tf.Tensor]:
        """The model's outputs."""

    @abc.abstractmethod
    def judge(self, batch: Tensors) -> Judged:
        """Compares the outputs with a batch's answers."""

    @abc.abstractmethod
    def _request(self) -> dict[str, np.ndarray]:
        """One row of each input of the SavedModel."""

    def call(self, batch: Tensors, training: bool = False) -> dict[str, tf.Tensor]:
        self.warn_if_unreliable()
        return self._outputs(batch)

    def _outputs(self, batch: Tensors) -> dict[str, tf.Tensor]:
        inferred = self._run(self.infer, self.checked(batch, False))
        with tf.device(HOST):
            return self.decode(batch, inferred)

    def train_step(self, data: Any) -> dict[str, tf.Tensor]:
        padded, rows = self._padded(self.checked(batch_in(data), True))

        def compute(encoded: Tensors, rows: tf.Tensor) -> Any:
            def losses() -> tf.Tensor:
                found = self.training_losses(encoded)
                return tf.where(tf.range(tf.size(found)) < rows, found, 0.0)

            return self.with_gradients(losses)

        results = self._program("gradients", compute, padded, rows)(padded, rows)
        return self.learn([results], replicas.total(tf.cast(rows, self.dtype), [])[0])

    def test_step(self, data: Any) -> dict[str, tf.Tensor]:
        return self.score(self._run(self.losses_of, self.checked(batch_in(data), True)))

    def checked(self, batch: Any, with_answers: bool) -> Tensors:
        """The encoded batch. A bad row raises."""
        for key, spec in self.example_spec.items():
            shape = batch[key].shape if isinstance(batch, Mapping) and key in batch else None
            fits = shape is not None and spec.shape.is_compatible_with(shape)
            if not fits and (with_answers or key in self.INPUTS):
                raise InputError(
                    f"expected a dictionary whose {key!r} has the shape {spec.shape}, got {shape}; "
                    "use dataset.padded_batch(n), on examples of the model's own task"
                )
        with tf.device(HOST):
            encoded, status = self.encode(batch, with_answers)
            faults = status[status != OK]
            if tf.executing_eagerly() and len(faults):
                raise InputError(faults[0].numpy().decode(errors="replace"))
            tf.Assert(tf.size(faults) == 0, [faults[:1]])
        return encoded

    def _padded(self, encoded: Tensors) -> tuple[Tensors, tf.Tensor]:
        """The tensors in one of a few shapes, and the number of rows that are real."""
        padded = {}
        with tf.device(HOST):
            for key, tensor in encoded.items():
                least = (1, *self._LEAST_SIZES.get(key, ()))
                fixed = tensor.shape[len(least) :]
                for axis, size in enumerate(least):
                    tensor = resize(tensor, axis, power_of_two(tf.shape(tensor)[axis], size))
                padded[key] = tf.ensure_shape(tensor, [None] * len(least) + fixed)
            return padded, tf.shape(encoded[key])[0]

    def _program(self, name: str, function: Callable[..., Any], *arguments: Any) -> Any:
        def spec(key: str, tensor: tf.Tensor) -> tf.TensorSpec:
            free = 1 + len(self._LEAST_SIZES.get(key, ()))
            return tf.TensorSpec([None] * free + tensor.shape[free:], tensor.dtype)

        encoded, *others = arguments
        signature = [{key: spec(key, tensor) for key, tensor in encoded.items()}]
        signature += map(tf.TensorSpec.from_tensor, others)
        return self.compiled_function((name,), function, input_signature=signature)

    def _run(self, method: Callable[[Tensors], Any], encoded: Tensors) -> Any:
        padded, rows = self._padded(encoded)
        results = self._program(method.__name__, method, padded)(padded)
        return tf.nest.map_structure(lambda tensor: tensor[:rows], results)

    def served(self) -> Served:
        """What its SavedModel offers."""

        def answer(request: Tensors) -> Tensors:
            encoded, status = self.encode(request, False)
            outputs = self.decode(request, self.infer(encoded))
            return {**only_where(status == OK, outputs), "status": status}

        request = self._request()
        sequences = [name for name, row in request.items() if row.ndim > 1]
        description = {"model": type(self).__name__, **self._options()}
        return Served({"serving_default": Signature(answer, request, sequences)}, description)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), **self._options()}
