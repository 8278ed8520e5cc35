"""One training run of a memory model: the dataset and callbacks that it hands to `model.fit`."""

import functools
import hashlib
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from npl_tf.memory.batches import size_of, stack
from npl_tf.memory.curriculum import Curriculum, Level
from npl_tf.memory.evaluation import evaluate
from npl_tf.memory.models.base import MemoryModel
from npl_tf.memory.tasks.task import MemoryTask, Training
from npl_tf.training.presets import falling_rates
from npl_tf.training.resumable import Checkpoints, Resumable, clear, epoch_dataset

logger = logging.getLogger("npl_tf")

# Shares of the validation examples that are solved.
LEARNED = 0.95
_BEYOND_RESTARTS = 0.99

_VALIDATION_COUNT = 256
_STEPS_PER_EPOCH = 100


class MemoryRecipe(Resumable):
    """A curriculum, a falling learning rate, restarts and checkpoints for one run of `model.fit`.

        model = recipe.build_model()
        model.fit(recipe.dataset, epochs=recipe.epochs, callbacks=recipe.callbacks, shuffle=False)

    Afterwards the model has the weights that validated best, and `validation` has their scores.

    Args:
        task: Draws fresh examples for each step.
        training: The budget and the model's sizes. By default, the task's `TRAINING`.
        seed: Fixes the weights and the batches. It seeds Keras's global generators.
        checkpoint: A file that is written after each epoch, and resumed from if it exists.
    """

    def __init__(
        self,
        task: MemoryTask,
        training: Training | None = None,
        *,
        seed: int = 0,
        checkpoint: str | Path | None = None,
    ) -> None:
        self.task, self.training = task, training or task.TRAINING
        steps = self.training.steps
        fingerprint = hashlib.sha256(repr((task, self.training, seed)).encode()).hexdigest()
        super().__init__(seed, max(min(_STEPS_PER_EPOCH, steps // 10), 1), checkpoint, fingerprint)
        self.rates = falling_rates(self.training.learning_rate, -(-steps // self.steps_per_epoch))
        self.validation: dict[str, float] = {}
        self._held_out = functools.cache(
            lambda level: list(task.split("validation", _VALIDATION_COUNT, level))
        )
        self.curriculum = Curriculum(
            self.training.curriculum,
            task.level(),
            lambda model, level: self.validate(model, level)["accuracy"],
            first=task.first_level,
        )
        for entry in self.progress.history[self.round * len(self.rates) :]:
            self.curriculum.observe(entry.get("level_accuracy", 0.0))
        self._model = self.new_model(0)
        self.callbacks = [self.curriculum, _Rounds(self), Checkpoints(self)]

    @property
    def round(self) -> int:
        return self.progress.epoch // len(self.rates)

    @property
    def epochs(self) -> int:
        return self.training.rounds * len(self.rates) - self.progress.epoch

    @property
    def round_end(self) -> int:
        return (self.round + 1) * len(self.rates) * self.steps_per_epoch

    @property
    def stage(self) -> str:
        if self.curriculum.kind in ("baseline", "mix"):
            return f"round {self.round + 1}"
        pairs = zip(self.task.RANGES, self.curriculum.level, strict=True)
        return ", ".join(f"{name} {value}" for name, value in pairs)

    @property
    def dataset(self) -> Any:
        """One epoch of batches, each of examples of about one size."""
        return epoch_dataset(self._batches, self._model.example_spec, self.steps_per_epoch)

    def build_model(self) -> MemoryModel:
        """The run's model, compiled with its optimizer."""
        rate, norm = self.training.learning_rate, self.training.gradient_norm
        return self.compiled(self._model, keras.optimizers.Adam(rate, global_clipnorm=norm))

    def new_model(self, round_index: int) -> MemoryModel:
        self.seed_weights(round_index)
        return self.task.new_model(**self.training.model)

    def validate(self, model: MemoryModel, level: Level | None = None) -> dict[str, float]:
        return evaluate(model, self._held_out(self.task.level() if level is None else level))

    def _batches(self) -> Iterator[Any]:
        rng, steps = self.rng("batches", self.progress.epoch), self.steps_per_epoch
        levels = self.curriculum.draw(rng, steps * self.training.batch_size)
        examples = list(self.task.examples(rng, levels, "train"))
        sizes = [size_of(example, self._model.INPUTS) for example in examples]
        spec = self._model.example_spec
        for rows in rng.permutation(np.argsort(sizes, kind="stable").reshape(steps, -1)):
            yield stack([examples[row] for row in rows], spec)


class _Rounds(keras.callbacks.Callback):
    """Sets each epoch's rate, keeps the best weights, and restarts until the task is learned."""

    def __init__(self, recipe: MemoryRecipe) -> None:
        super().__init__()
        self.recipe, self.progress = recipe, recipe.progress

    def on_train_begin(self, logs: Any = None) -> None:
        # A task that is too large for the model is refused now, not when a curriculum gets there.
        largest = list(self.recipe.task.split("validation", self.recipe.training.batch_size))
        batch = tf.nest.map_structure(tf.constant, stack(largest, self.model.example_spec))
        self.model.checked(batch, with_answers=True)

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        recipe = self.recipe
        within = self.progress.epoch % len(recipe.rates)
        if recipe.round and not within:
            logger.info("training has stalled; restarting from new weights")
            self.model.set_weights(recipe.new_model(recipe.round).get_weights())
            clear(self.model.optimizer)
            recipe.curriculum.restart()
        self.model.optimizer.learning_rate, self._stage = recipe.rates[within], recipe.stage

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        recipe, progress, weights = self.recipe, self.progress, self.model.get_weights()
        progress.epoch += 1
        recipe.require_finite(logs["loss"], *weights)
        scores = recipe.validate(self.model)
        logs.update(val_solved=scores["solved"], val_accuracy=scores["accuracy"])
        progress.history.append({**logs, "steps": recipe.steps_done, "phase": self._stage})
        if (score := scores["solved"] + scores["accuracy"]) >= progress.best_score:
            progress.best_score, progress.best_weights = score, weights
        if not progress.epoch % len(recipe.rates):
            best = max(entry["val_solved"] for entry in progress.history)
            progress.finished = best >= _BEYOND_RESTARTS or recipe.round == recipe.training.rounds
        self.model.stop_training |= progress.finished

    def on_train_end(self, logs: Any = None) -> None:
        self.model.set_weights(self.progress.best_weights)
        self.recipe.validation = self.recipe.validate(self.model)
