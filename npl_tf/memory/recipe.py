"""One training run of a memory model: the dataset and callbacks that it hands to `model.fit`."""

import copy
import functools
import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from npl_tf.memory.batches import size_of, stack
from npl_tf.memory.curriculum import Curriculum
from npl_tf.memory.evaluation import evaluate
from npl_tf.memory.models.base import MemoryModel
from npl_tf.memory.tasks.task import MemoryTask, Training
from npl_tf.training import stages
from npl_tf.training.driver import Draw, Driver
from npl_tf.training.report import memory_assessment


class MemoryRecipe(Driver):
    """A curriculum, a falling learning rate, restarts and checkpoints for one run of `model.fit`.

        model = recipe.build_model()
        model.fit(recipe.dataset, epochs=recipe.epochs, callbacks=recipe.callbacks, shuffle=False)

    Afterwards the model has the weights that validated best, and an `assessment` of them.
    `validation` has their scores.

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
        per_epoch = max(min(stages.MEMORY_STEPS_PER_EPOCH, steps // stages.MEMORY_LEAST_EPOCHS), 1)
        epochs = -(-steps // per_epoch)
        plan = stages.plain_plan(self.training.learning_rate, epochs, self.training.rounds)
        super().__init__(plan, per_epoch, seed, checkpoint, fingerprint)
        self.validation: dict[str, float] = {}
        self._held_out = functools.cache(
            lambda level: list(task.split("validation", stages.MEMORY_VALIDATION_COUNT, level))
        )
        self.curriculum = Curriculum(
            self.training.curriculum,
            task.level(),
            lambda model, level: evaluate(model, self._held_out(level))["accuracy"],
            first=task.first_level,
        )
        for entry in self.progress.history[self.current.round * epochs :]:
            self.curriculum.observe(entry.get("level_accuracy", 0.0))
        self._first = self.new_model(0)

    @property
    def callbacks(self) -> list[keras.callbacks.Callback]:
        return [self.curriculum, self]

    @property
    def stage(self) -> str:
        if self.curriculum.kind in ("baseline", "mix"):
            return super().stage
        pairs = zip(self.task.RANGES, self.curriculum.level, strict=True)
        return ", ".join(f"{name} {value}" for name, value in pairs)

    @property
    def dataset(self) -> Any:
        """One epoch of batches, each of examples of about one size."""
        return self.dataset_of(self._first.example_spec)

    def build_model(self) -> MemoryModel:
        """The run's model, compiled with its optimizer."""
        rate, norm = self.training.learning_rate, self.training.gradient_norm
        return self.compiled(self._first, keras.optimizers.Adam(rate, global_clipnorm=norm))

    def new_model(self, round_index: int) -> MemoryModel:
        self.seed_weights(round_index)
        return self.task.new_model(**self.training.model)

    def on_train_begin(self, logs: Any = None) -> None:
        super().on_train_begin(logs)
        # A task that is too large for the model is refused now, not when a curriculum gets there.
        largest = list(self.task.split("validation", self.training.batch_size))
        batch = tf.nest.map_structure(tf.constant, stack(largest, self.model.example_spec))
        self.model.checked(batch, with_answers=True)

    def prepare(self, epoch: stages.Epoch) -> None:
        super().prepare(epoch)
        if epoch.restart:
            self.curriculum.restart()

    def draw(self) -> Draw:
        entropy, steps = self.entropy("batches", self.progress.epoch), self.steps_per_epoch
        curriculum, spec = copy.copy(self.curriculum), self._first.example_spec

        def batches() -> Iterator[Any]:
            rng = np.random.default_rng(entropy)
            levels = curriculum.draw(rng, steps * self.training.batch_size)
            examples = list(self.task.examples(rng, levels, "train"))
            sizes = [size_of(example, self._first.INPUTS) for example in examples]
            for rows in rng.permutation(np.argsort(sizes, kind="stable").reshape(steps, -1)):
                yield stack([examples[row] for row in rows], spec)

        return batches

    def validate(self) -> tuple[float, dict[str, float]]:
        self.validation = evaluate(self.model, self._held_out(self.task.level()))
        solved, accuracy = self.validation["solved"], self.validation["accuracy"]
        return solved + accuracy, {"val_solved": solved, "val_accuracy": accuracy}

    def has_learned(self) -> bool:
        return max(e["val_solved"] for e in self.progress.history) >= stages.MEMORY_NO_RESTART

    def conclude(self) -> None:
        super().conclude()
        self.validate()
        self.model.assessment = memory_assessment(
            self.validation, self.steps_done, self.task.get_config(), self.task.holds_out
        )
        self.model.warn_if_unreliable()
