"""What every recipe shares: epochs that are drawn one at a time, and resuming between them."""

import abc
import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from npl_tf.backend import replicas
from npl_tf.errors import TrainingError
from npl_tf.training.progress import Progress

logger = logging.getLogger("npl_tf")


def epoch_dataset(batches: Callable[[], Iterator[Any]], signature: Any, steps: int) -> Any:
    """`steps` batches, which `fit` draws afresh after each epoch's callbacks."""
    dataset = tf.data.Dataset.from_generator(batches, output_signature=signature)
    options = tf.data.Options()
    # Reading ahead would draw an epoch's batches before the callbacks have prepared it.
    options.experimental_optimization.inject_prefetch = False
    options.autotune.enabled = False
    return dataset.apply(tf.data.experimental.assert_cardinality(steps)).with_options(options)


def clear(optimizer: keras.Optimizer) -> None:
    for variable in optimizer.variables:
        variable.assign(np.zeros(variable.shape, variable.dtype))


class Resumable(abc.ABC):
    """A run of `model.fit(dataset, epochs=epochs, callbacks=callbacks, shuffle=False)`.

    Args:
        seed: Fixes all that the run draws.
        steps_per_epoch: A checkpoint is written after so many.
        checkpoint: That file. If it exists, the run resumes from it.
        fingerprint: Of the run's data and settings, so that no other run's file is resumed.
    """

    callbacks: list[keras.callbacks.Callback]

    def __init__(
        self, seed: int, steps_per_epoch: int, checkpoint: str | Path | None, fingerprint: str
    ) -> None:
        self.seed, self.steps_per_epoch = seed, steps_per_epoch
        self.checkpoint = None if checkpoint is None else Path(checkpoint)
        self.progress = Progress(fingerprint)
        self.strategy = tf.distribute.get_strategy()
        self.is_chief = replicas.is_chief(self.strategy)
        if self.checkpoint:
            self._resume(self.checkpoint)

    @property
    @abc.abstractmethod
    def dataset(self) -> Any: ...

    @property
    @abc.abstractmethod
    def epochs(self) -> int:
        """The most that are left."""

    @property
    @abc.abstractmethod
    def round_end(self) -> int:
        """The number of steps at which the current round ends."""

    @property
    @abc.abstractmethod
    def stage(self) -> str:
        """Names what the run is doing now."""

    @property
    def steps_done(self) -> int:
        return self.progress.epoch * self.steps_per_epoch

    def rng(self, purpose: str, index: int) -> np.random.Generator:
        """Depends on no earlier draw, so a resumed run draws what the stopped one would have."""
        return np.random.default_rng([self.seed, index, *purpose.encode()])

    def seed_weights(self, round_index: int) -> None:
        keras.utils.set_random_seed(int(self.rng("weights", round_index).integers(2**31)))

    def compiled(self, model: keras.Model, optimizer: keras.Optimizer) -> Any:
        # With several replicas, Keras cannot run several steps in one call.
        steps = self.steps_per_epoch if replicas.count() == 1 else 1
        model.compile(optimizer, steps_per_execution=steps)
        model.optimizer.build(model.trainable_weights)
        return model

    def require_finite(self, *arrays: Any) -> None:
        if not all(np.isfinite(array).all() for array in arrays):
            if self.checkpoint and self.is_chief:  # resuming could only fail again
                self.checkpoint.unlink(missing_ok=True)
            raise TrainingError(
                f"the loss is not finite after {self.steps_done} steps; lower the learning rate"
            )

    def _resume(self, path: Path) -> None:
        """From the chief's file, so that workers need share no disk."""
        found = b"+" + path.read_bytes() if self.is_chief and path.exists() else b""
        if found := replicas.from_chief(self.strategy, found):
            self.progress = Progress.of(found[1:], path, self.progress.fingerprint)
            logger.info("resuming after %d steps", self.steps_done)


class Checkpoints(keras.callbacks.Callback):
    """Restores a stopped run's variables exactly, and records each epoch but the last."""

    def __init__(self, run: Resumable) -> None:
        super().__init__()
        self.run, self.progress = run, run.progress

    def on_train_begin(self, logs: Any = None) -> None:
        if not self.model.optimizer.built:
            self.model.optimizer.build(self.model.trainable_weights)
        if self.progress.variables:
            for variable, value in zip(self._variables(), self.progress.variables, strict=True):
                variable.assign(value)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.progress.variables = [variable.numpy() for variable in self._variables()]
        if self.run.checkpoint and self.run.is_chief and not self.progress.finished:
            self.progress.save(self.run.checkpoint)

    def _variables(self) -> list[keras.Variable]:
        return [*self.model.variables, *self.model.optimizer.variables]
