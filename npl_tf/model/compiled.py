"""What all of npl_tf's Keras models share: compiled programs, updates, versions and export."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, Self

import keras
import tensorflow as tf

from npl_tf.backend import hardware, replicas
from npl_tf.backend.private import BuiltModel
from npl_tf.errors import InputError
from npl_tf.traces.assessment import Assessed, Assessment

_UPDATE = ("update",)


def batch_in(data: Any) -> Any:
    """The batch that Keras gives a step, which `train_on_batch` wraps as `(batch, None, None)`."""
    batch, labels, weights = keras.utils.unpack_x_y_sample_weight(data)
    if labels is not None or weights is not None:
        raise InputError(
            "expected a dictionary alone, without `y` or `sample_weight`: it holds its own answers"
        )
    return batch


class CompiledModel(BuiltModel, Assessed):
    """A model whose train step is a few XLA programs, which the host chooses by the batch.

    It has its own loss, so `compile` needs an optimizer only. It computes in the type of its
    weights, under a policy of mixed precision too.

    Attributes:
        assessment: What a recipe found out about it, or None. More training discards it.
    """

    FORMAT_VERSION: ClassVar[int] = 2
    # Writes a SavedModel. The package's root sets it, because serving builds on this module.
    exporter: ClassVar[Callable[..., None]]

    def __init__(self, *, dtype: Any = None, **kwargs: Any) -> None:
        super().__init__(dtype=keras.dtype_policies.get(dtype).variable_dtype, **kwargs)
        self.loss_mean = keras.metrics.Mean(name="loss")
        self._functions = _Functions()
        self.assessment = None

    def _forget_findings(self) -> None:
        """Drops what earlier training found, which need not hold for new weights and data."""
        self.assessment = None

    def compiled_function(
        self, key: tuple[Any, ...], function: Callable[..., Any], **options: Any
    ) -> Any:
        """`function` under XLA, compiled once for each `key` and shape while the model lives."""
        if key not in self._functions.by_key:
            self._functions.by_key[key] = tf.function(
                function, jit_compile=True, autograph=False, **options
            )
        return self._functions.by_key[key]

    def with_gradients(
        self, losses: Callable[[], tf.Tensor], differentiate: bool = True
    ) -> tuple[tf.Tensor, list[tf.Tensor]]:
        """`losses()`, and the gradients of their sum. Both must be in one compiled function."""
        if not differentiate:
            return losses(), []
        with tf.GradientTape() as tape:
            found = losses()
        variables = [weight.value for weight in self.trainable_weights]
        gradients = tape.gradient(found, variables, unconnected_gradients="zero")
        return found, list(map(tf.convert_to_tensor, gradients))

    def learn(
        self, results: Sequence[tuple[tf.Tensor, Sequence[tf.Tensor]]], count: tf.Tensor
    ) -> dict[str, tf.Tensor]:
        """Steps the optimizer by some results of `with_gradients`, over `count` examples in all."""

        def update(results: Any, count: tf.Tensor) -> tf.Tensor:
            losses, gradients = zip(*results, strict=True)
            loss, means = replicas.total(
                sum(map(tf.reduce_sum, losses)) / count,
                [tf.add_n(terms) / count for terms in zip(*gradients, strict=True)],
            )
            self.loss_mean.update_state(loss, sample_weight=count)
            # An optimizer that scales the loss divides the gradients by the same factor.
            means = list(map(self.optimizer.scale_loss, means))
            self.optimizer.apply(means, self.trainable_weights)
            return self.loss_mean.result()

        if replicas.count() > 1:  # they exchange their gradients outside XLA
            return self._logs(update(results, count))
        if not self.optimizer.built:
            with tf.init_scope():
                self.optimizer.build(self.trainable_weights)
        return self._logs(self.compiled_function(_UPDATE, update)(results, count))

    def score(self, losses: tf.Tensor) -> dict[str, tf.Tensor]:
        """The logs of a `test_step` that found these losses."""
        self.loss_mean.update_state(losses)
        return self._logs(self.loss_mean.result())

    def _logs(self, loss: tf.Tensor) -> dict[str, tf.Tensor]:
        # Across workers, Keras averages each log over its first axis (Keras issue 20585).
        return {"loss": loss[None] if replicas.spans_workers(self.distribute_strategy) else loss}

    def make_train_function(self, force: bool = False) -> None:
        if not force:  # as `fit` and `train_on_batch` call it, before their first step
            self._forget_findings()
        if force or self.train_function is None:  # the optimizer or its settings may be new
            self._functions.by_key.pop(_UPDATE, None)
            self._renew_train_function()

    def _renew_train_function(self) -> None:
        super().make_train_function(force=True)
        self.train_function: Any = self._fed_by_host(self.train_function)

    def make_test_function(self, force: bool = False) -> None:
        if force or self.test_function is None:
            super().make_test_function(force)
            self.test_function: Any = self._fed_by_host(self.test_function)

    def _fed_by_host(self, function: Callable[[Iterator[Any]], Any]) -> Any:
        """Keeps batches on the host until an XLA program takes them.

        For several steps an execution, Keras loops over a dataset in a graph, which copies each
        batch to a GPU. Strings cannot go there, and the host would have to read the rest back.
        Over any other iterator Keras loops in Python.
        """
        if self.steps_per_execution == 1 or not hardware.on_gpu():
            return function
        return lambda batches: function(itertools.chain([next(batches)], batches))

    def _trace_again(self, *, everything: bool = False) -> None:
        """Call it after a change to a setting that Keras's graphs, or all programs, depend on."""
        if everything:
            self._functions.by_key.clear()
        self.test_function = self.predict_function = None
        if self.train_function is not None:
            self._renew_train_function()

    @property
    def metrics(self) -> list[keras.metrics.Metric]:
        return [self.loss_mean]

    def export(
        self,
        filepath: Any,
        format: str = "tf_saved_model",
        verbose: Any = None,
        input_signature: Any = None,
        **options: Any,
    ) -> None:
        """Writes a SavedModel for TF Serving to a new folder. The options are `publish`'s."""
        if format != "tf_saved_model":
            raise InputError(f'the only format is "tf_saved_model", got {format!r}')
        if input_signature is not None:
            raise InputError("the model has signatures of its own, so leave input_signature out")
        CompiledModel.exporter(self, filepath, **options)

    def get_config(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "dtype": self.dtype,
            "format_version": self.FORMAT_VERSION,
            "assessment": self.assessment and self.assessment.get_config(),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        config = dict(config)
        if (version := config.pop("format_version")) not in (1, cls.FORMAT_VERSION):
            raise InputError(f"the model has format version {version}; upgrade npl_tf to open it")
        assessment = config.pop("assessment", None)  # version 1 has none
        model = cls(**config)
        model.assessment = assessment and Assessment(**assessment)
        return model


class _Functions:
    """Holds compiled functions where Keras does not track or save them."""

    def __init__(self) -> None:
        self.by_key: dict[tuple[Any, ...], Any] = {}
