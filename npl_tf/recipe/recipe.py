"""The recipe's state and decisions. `model.fit` does the training."""

import dataclasses
import hashlib
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from npl_tf.batches import split_batch, split_batch_spec
from npl_tf.decoding.parsing import parse
from npl_tf.errors import InputError, TrainingError
from npl_tf.evaluation import Scores, replay_outcomes
from npl_tf.model import NPL
from npl_tf.recipe.pools import CallPool, FlatPool, empty_part
from npl_tf.recipe.presets import DEFAULT, Epoch, Phase, Preset
from npl_tf.recipe.progress import Progress
from npl_tf.traces.examples import as_examples, is_finished, make_batch
from npl_tf.traces.limits import Limits
from npl_tf.traces.spec import Spec
from npl_tf.traces.style import style_of

logger = logging.getLogger("npl_tf")

# The first round hardens on about this many operations, and each later one on twice as many.
_PARSED_OPERATIONS = 2**16
# Later weights are kept unless they validate this much worse: they have had longer to settle.
_TOLERANCE = 0.002


@dataclasses.dataclass(frozen=True)
class Report:
    """How the weights that training kept do. `learned` means every training trace replays."""

    learned: bool
    train: Scores
    validation: Scores | None
    steps: int


class Recipe:
    """Batching, phases and restarts for one run of `model.fit`.

        model = recipe.build_model()
        model.fit(recipe.dataset, epochs=recipe.epochs, callbacks=recipe.callbacks, shuffle=False)

    `epochs` is the most that the run can take. Afterwards the model has the weights that
    validated best, and `report` says how they do.

    Args:
        spec: The examples' vocabulary.
        train: Unbatched examples, as a dataset or a list. At least one is annotated.
        validation: The same, for choosing the weights to keep. Without it, `train` does that.
        seed: Fixes the weights, the batches and the noise. It seeds Keras's global generators.
        preset: Sizes and schedule.
        max_depth, max_transitions: The lattice's L and S, in place of the annotated traces'.
        checkpoint: A file that is written after each epoch, and resumed from if it exists.
    """

    def __init__(
        self,
        spec: Spec,
        train: Any,
        validation: Any = (),
        *,
        seed: int = 0,
        preset: Preset = DEFAULT,
        max_depth: int | None = None,
        max_transitions: int | None = None,
        checkpoint: str | Path | None = None,
    ) -> None:
        self.spec, self.seed, self.preset = spec, seed, preset
        self.train, self.validation = as_examples(train), as_examples(validation)
        self._annotated = [example for example in self.train if example["annotated"]]
        self._flat = [i for i, example in enumerate(self.train) if not example["annotated"]]
        if not self._annotated:
            raise InputError("no training trace is annotated; at least one must show its calls")
        self.limits = Limits.of(self._annotated, depth=max_depth, transitions=max_transitions)
        self.plan = preset.plan()
        self.report: Report | None = None
        self._checkpoint = None if checkpoint is None else Path(checkpoint)
        self._fingerprint = self._digest() if checkpoint else ""
        self.progress = Progress()
        if self._checkpoint and self._checkpoint.exists():
            self.progress = Progress.load(self._checkpoint, self._fingerprint)
            logger.info("resuming after %d steps", self.steps_done)
        self._annotated_calls = CallPool(self._annotated)
        self._calls = self._pool_of_trees()
        self._priorities: np.ndarray | float = 1.0
        self.callbacks: list[keras.callbacks.Callback] = [_Conductor(self)]

    @property
    def epochs(self) -> int:
        return max(len(self.plan) - self.progress.epoch, 1)

    @property
    def steps_done(self) -> int:
        return self.progress.epoch * self.preset.steps_per_epoch

    @property
    def current(self) -> Epoch:
        return self.plan[min(self.progress.epoch, len(self.plan) - 1)]

    @property
    def dataset(self) -> tf.data.Dataset:
        """One epoch of split batches, drawn for the phase that the run is in."""
        dataset = tf.data.Dataset.from_generator(
            self._batches, output_signature=split_batch_spec(self.spec)
        ).apply(tf.data.experimental.assert_cardinality(self.preset.steps_per_epoch))
        options = tf.data.Options()
        # Reading ahead would draw an epoch's batches before the callbacks have prepared it.
        options.experimental_optimization.inject_prefetch = False
        options.autotune.enabled = False
        return dataset.with_options(options)

    def build_model(self) -> NPL:
        """A new model of the preset's sizes, compiled with its optimizer."""
        model = self._new_model(0)
        optimizer = keras.optimizers.AdamW(
            self.preset.learning_rate,
            weight_decay=self.preset.weight_decay,
            global_clipnorm=self.preset.gradient_norm,
        )
        model.compile(optimizer, steps_per_execution=self.preset.steps_per_epoch)
        return model

    def _new_model(self, attempt: int) -> NPL:
        keras.utils.set_random_seed(int(self._rng("weights", attempt).integers(2**31)))
        style = style_of(self._annotated, self.spec)
        return NPL(self.spec, self.limits, style=style, **self.preset.model)

    def _rng(self, purpose: str, index: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, index, *purpose.encode()])

    def _batches(self) -> Iterator[Any]:
        rng, count = self._rng("batches", self.progress.epoch), self.preset.steps_per_epoch
        phase = self.current.phase
        if self.preset.paper_schedule:
            examples = self._annotated if phase == Phase.WARM_UP else self.train
            for example in (examples[i] for i in rng.integers(len(examples), size=count)):
                batch = make_batch([example], 1, len(example["actions"]) + 1)
                yield split_batch(tf.nest.map_structure(tf.constant, batch))
            return
        flat = [empty_part(self.spec, "flat")] * count
        if phase == Phase.LATTICE and self._flat:
            flat = list(FlatPool([self.train[index] for index in self._flat]).draw(rng, count))
        if phase == Phase.HARDEN:
            calls = self._calls.draw(rng, count, self._priorities)
        else:
            calls = self._annotated_calls.draw(rng, count)
        for parts in zip(flat, calls, strict=True):
            yield dict(zip(("flat", "calls"), parts, strict=True))

    def _begin(self, model: NPL) -> None:
        if not model.optimizer.built:
            model.optimizer.build(model.trainable_weights)
        if self.progress.variables:
            for variable, value in zip(_variables(model), self.progress.variables, strict=True):
                variable.assign(value)
        if self.progress.limits:
            model.set_limits(Limits(**self.progress.limits))

    def _begin_epoch(self, model: NPL) -> None:
        epoch = self.current
        if epoch.restart:
            logger.info("training has stalled; restarting from new weights")
            model.set_weights(self._new_model(epoch.round).get_weights())
            for variable in model.optimizer.variables:
                variable.assign(np.zeros(variable.shape, variable.dtype))
        model.optimizer.learning_rate = epoch.learning_rate
        if epoch.parse and self._flat:
            self._parse(model, epoch.round)
        if epoch.phase == Phase.HARDEN:
            losses = self._calls.losses(model.compiled_function(("sweep",), model.action_losses))
            # Half of the draws are uniform, and half go by loss.
            self._priorities = 1 + losses / max(losses.mean(), 1e-9) * BOOST

    def _parse(self, model: NPL, round_index: int) -> None:
        """Gives trees to as many flat traces as a round can use, the failing ones first."""
        order = self._rng("parse", round_index).permutation(self._flat)
        sizes = np.array([len(self.train[index]["observations"]) for index in order])
        budget = _PARSED_OPERATIONS * 2**round_index
        failing = np.isin(order, self.progress.failing)
        chosen = np.cumsum(sizes) - sizes < budget
        chosen |= failing & (np.cumsum(sizes * failing) - sizes < budget)
        self.progress.parsed = sorted(order[chosen].tolist())
        parses = parse(model, [self.train[index] for index in self.progress.parsed])
        self.progress.trees = [one.example["actions"] for one in parses]
        self._calls = self._pool_of_trees()
        whole = [one.example for one in parses if is_finished(one.example)]
        needed = Limits.covering([model.limits, Limits.of(whole)])
        if str(needed) != str(model.limits):
            logger.info("parsed trees exceed the lattice's limits; raising them to %s", needed)
            model.set_limits(needed)
            self.progress.limits = dataclasses.asdict(needed)

    def _pool_of_trees(self) -> CallPool:
        if not self.progress.trees:
            return self._annotated_calls
        trees = zip(self.progress.parsed, self.progress.trees, strict=True)
        return CallPool(self._annotated + [{**self.train[i], "actions": tree} for i, tree in trees])

    def _end_epoch(self, model: NPL, logs: dict[str, Any]) -> None:
        epoch, progress = self.current, self.progress
        weights = model.get_weights()
        if not all(np.isfinite(array).all() for array in (logs["loss"], *weights)):
            raise TrainingError(
                f"the loss is not finite after {self.steps_done + self.preset.steps_per_epoch} "
                "steps; lower the learning rate, and check the data for huge values"
            )
        scores = Scores.of(replay_outcomes(model, self.validation or self.train[:256]))
        logs.update(val_exact=scores.exact, val_operations=scores.operations)
        progress.best_score = max(progress.best_score, scores.operations)
        if scores.operations >= progress.best_score - _TOLERANCE:
            progress.best_weights = weights
        progress.epoch += 1
        progress.history.append({**logs, "steps": self.steps_done, "phase": str(epoch.phase)})
        if epoch.check:
            self._check(model)
            progress.finished = not progress.failing or progress.epoch == len(self.plan)
        model.stop_training |= progress.finished
        if self._checkpoint and not progress.finished:
            progress.variables = [variable.numpy() for variable in _variables(model)]
            progress.save(self._checkpoint, self._fingerprint)

    def _check(self, model: NPL) -> None:
        """Replays every trace with the weights that would be kept."""
        weights = model.get_weights()
        model.set_weights(self.progress.best_weights)
        outcomes = replay_outcomes(model, self.train)
        self.progress.failing = [i for i, outcome in enumerate(outcomes) if not outcome.right]
        self.report = Report(
            learned=not self.progress.failing,
            train=Scores.of(outcomes),
            validation=Scores.of(replay_outcomes(model, self.validation)) if self.validation else None,
            steps=self.steps_done,
        )
        model.set_weights(weights)

    def _end(self, model: NPL) -> None:
        if not self.progress.finished:
            self._check(model)
        model.set_weights(self.progress.best_weights)
        if self.progress.failing:
            logger.warning(
                "%d of %d training traces do not replay exactly",
                len(self.progress.failing),
                len(self.train),
            )

    def _digest(self) -> str:
        digest = hashlib.sha256(repr((self.spec, self.seed, self.preset, self.limits)).encode())
        for example in (*self.train, *self.validation):
            for key in ("observations", "actions", "program", "annotated"):
                digest.update(np.asarray(example[key]).tobytes())
        return digest.hexdigest()


import os
BOOST = float(os.environ.get("BOOST", 1))


def _variables(model: NPL) -> list[keras.Variable]:
    return [*model.variables, *model.optimizer.variables]


class _Conductor(keras.callbacks.Callback):
    """Hands `fit`'s events to the recipe."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self._recipe = recipe

    def on_train_begin(self, logs: Any = None) -> None:
        self._recipe._begin(self.model)

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._recipe._begin_epoch(self.model)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._recipe._end_epoch(self.model, logs)

    def on_train_end(self, logs: Any = None) -> None:
        self._recipe._end(self.model)
