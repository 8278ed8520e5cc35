"""The course of every training run: rounds, restarts, best weights and checkpoints."""

import abc
import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from npl_tf.backend import replicas
from npl_tf.errors import TrainingError
from npl_tf.training.progress import Progress
from npl_tf.training.stages import Epoch

logger = logging.getLogger("npl_tf")

Draw = Callable[[], Iterator[Any]]  # yields one epoch's batches


def epoch_dataset(draw: Draw, signature: Any, steps: int) -> Any:
    """`steps` batches. `fit` iterates over it anew after each `on_epoch_begin`."""
    dataset = tf.data.Dataset.from_generator(draw, output_signature=signature)
    return dataset.apply(tf.data.experimental.assert_cardinality(steps))


def clear(optimizer: keras.Optimizer) -> None:
    for variable in optimizer.variables:
        variable.assign(np.zeros(variable.shape, variable.dtype))


class Driver(keras.callbacks.Callback, abc.ABC):
    """Leads `model.fit(dataset, epochs=epochs, callbacks=callbacks, shuffle=False)` along a plan.

    Each epoch calls `prepare`, trains on the batches of `draw`, and calls `validate`. The last of
    a round calls `has_learned`. At the end the model gets its best weights, and `conclude` runs.

    Args:
        plan: Every epoch that the run may take.
        steps_per_epoch: It validates, and writes a checkpoint, after so many.
        seed: Fixes all that the run draws.
        checkpoint: That file. If it exists, the run resumes from it.
        fingerprint: Of the run's data and settings, so that no other run's file is resumed.
    """

    def __init__(
        self,
        plan: Sequence[Epoch],
        steps_per_epoch: int,
        seed: int,
        checkpoint: str | Path | None = None,
        fingerprint: str = "",
    ) -> None:
        super().__init__()
        self.plan, self.steps_per_epoch, self.seed = plan, steps_per_epoch, seed
        self.checkpoint = None if checkpoint is None else Path(checkpoint)
        self.progress = Progress(fingerprint)
        self.strategy = tf.distribute.get_strategy()
        self.is_chief = replicas.is_chief(self.strategy)
        self._draw: Draw | None = None
        if path := self.checkpoint:  # the chief's file, so that workers need share no disk
            found = b"+" + path.read_bytes() if self.is_chief and path.exists() else b""
            if found := replicas.from_chief(self.strategy, found):
                self.progress = Progress.of(found[1:], path, fingerprint)
                logger.info("resuming after %d steps", self.steps_done)

    @abc.abstractmethod
    def new_model(self, round_index: int) -> keras.Model:
        """With the weights from which that round starts."""

    @abc.abstractmethod
    def draw(self) -> Draw:
        """The current epoch's batches, as a function that neither reads nor changes the run.

        tf.data may call it on another thread, ahead of time, and more than once.
        """

    @abc.abstractmethod
    def validate(self) -> tuple[float, dict[str, float]]:
        """The score by which weights are chosen, the higher the better, and figures to log."""

    def prepare(self, epoch: Epoch) -> None:
        self.model.optimizer.learning_rate = epoch.learning_rate

    def tolerance(self, best_score: float) -> float:
        """By how much later weights, which have had longer to converge, may trail and still win."""
        return 0.0

    def has_learned(self) -> bool:
        """Whether the run can do without its further rounds."""
        return False

    def gives_up(self) -> bool:
        """Whether to end the run after this epoch, although it has not learned."""
        return False

    def conclude(self) -> None:
        self.restore_best()

    def keep_best(self) -> None:
        self.progress.best_weights = self.model.get_weights()

    def restore_best(self) -> None:
        self.model.set_weights(self.progress.best_weights)

    @property
    def callbacks(self) -> list[keras.callbacks.Callback]:
        return [self]

    @property
    def epochs(self) -> int:
        """The most that are left."""
        return max(len(self.plan) - self.progress.epoch, 1)

    @property
    def current(self) -> Epoch:
        return self.plan[min(self.progress.epoch, len(self.plan) - 1)]

    @property
    def stage(self) -> str:
        """Names what the run is doing now."""
        return str(self.current.phase or f"round {self.current.round + 1}")

    @property
    def steps_done(self) -> int:
        return self.progress.epoch * self.steps_per_epoch

    @property
    def round_end(self) -> int:
        """The number of steps at which the current round ends."""
        index = self.current.round
        return sum(epoch.round <= index for epoch in self.plan) * self.steps_per_epoch

    def dataset_of(self, signature: Any) -> Any:
        """Whichever epoch is under way. Before the first, that one."""
        return epoch_dataset(lambda: (self._draw or self.draw())(), signature, self.steps_per_epoch)

    def entropy(self, purpose: str, index: int) -> list[int]:
        """A seed that no earlier draw affects, so a resumed run draws what the whole one would."""
        return [self.seed, index, *purpose.encode()]

    def rng(self, purpose: str, index: int) -> np.random.Generator:
        return np.random.default_rng(self.entropy(purpose, index))

    def seed_weights(self, round_index: int) -> None:
        keras.utils.set_random_seed(int(self.rng("weights", round_index).integers(2**31)))

    def compiled(self, model: keras.Model, optimizer: keras.Optimizer) -> Any:
        # With several replicas, Keras cannot run several steps in one call.
        steps = self.steps_per_epoch if replicas.count() == 1 else 1
        model.compile(optimizer, steps_per_execution=steps)
        model.optimizer.build(model.trainable_weights)
        return model

    def run(self, model: keras.Model, dataset: Any, *callbacks: keras.callbacks.Callback) -> None:
        """`model.fit`, without its progress bar."""
        everything = [*self.callbacks, *callbacks]
        model.fit(dataset, epochs=self.epochs, callbacks=everything, shuffle=False, verbose=0)

    def train_aside(self, other: keras.Model, dataset: Any, learning_rate: float) -> None:
        """Trains a model of the same sizes with the compiled programs of the run's own."""
        model, kept = self.model, [variable.numpy() for variable in self._variables()]
        model.set_weights(other.get_weights())
        clear(model.optimizer)
        model.optimizer.learning_rate = learning_rate
        batches = iter(replicas.to_all(self.strategy, dataset))
        for _ in range(len(dataset) // model.steps_per_execution):
            model.train_function(batches)
        other.set_weights(model.get_weights())
        self._assign(kept)

    def on_train_begin(self, logs: Any = None) -> None:
        if not self.model.optimizer.built:
            self.model.optimizer.build(self.model.trainable_weights)
        if self.progress.variables:
            self._assign(self.progress.variables)

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        if self.current.restart:
            logger.info("training has stalled; restarting from new weights")
            self.model.set_weights(self.new_model(self.current.round).get_weights())
            clear(self.model.optimizer)
        self.prepare(self.current)
        self._draw, self._stage = self.draw(), self.stage

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        progress, ends_round, weights = self.progress, self.current.check, self.model.get_weights()
        progress.epoch += 1
        if not all(np.isfinite(array).all() for array in (logs["loss"], *weights)):
            if progress.best_weights:
                self.conclude()
            raise TrainingError(
                f"the loss is not finite after {self.steps_done} steps; lower the learning rate"
            )
        score, figures = self.validate()
        logs.update(figures)
        progress.history.append({**logs, "steps": self.steps_done, "phase": self._stage})
        progress.best_score = max(progress.best_score, score)
        if score >= progress.best_score - self.tolerance(progress.best_score):
            self.keep_best()
        if ends_round:
            progress.finished = self.has_learned() or progress.epoch >= len(self.plan)
            self.model.set_weights(weights)  # `has_learned` may have tried the best ones
        progress.finished |= self.gives_up()
        self.model.stop_training |= progress.finished
        progress.variables = [variable.numpy() for variable in self._variables()]
        if self.checkpoint and self.is_chief and not progress.finished:
            progress.save(self.checkpoint)

    def on_train_end(self, logs: Any = None) -> None:
        self.conclude()

    def _assign(self, values: Sequence[np.ndarray]) -> None:
        for variable, value in zip(self._variables(), values, strict=True):
            variable.assign(value)

    def _variables(self) -> list[keras.Variable]:
        return [*self.model.variables, *self.model.optimizer.variables]
