"""One training run: the dataset and callbacks that it hands to `model.fit`."""

import hashlib
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from npl_tf.backend import replicas
from npl_tf.errors import InputError
from npl_tf.layers.features import find_markers
from npl_tf.model.batches import split_batch_spec
from npl_tf.model.npl import NPL
from npl_tf.prior.style import style_of
from npl_tf.traces.calls import CallCounts, count_calls
from npl_tf.traces.codec import Codec
from npl_tf.traces.examples import as_examples, within_budget
from npl_tf.traces.limits import MAX_LATTICE, Limits
from npl_tf.traces.spec import Spec
from npl_tf.training.callbacks import Phases, Selection
from npl_tf.training.feed import Feed
from npl_tf.training.presets import DEFAULT, Epoch, Phase, Preset
from npl_tf.training.report import Report
from npl_tf.training.resumable import Checkpoints, Resumable, clear, epoch_dataset

logger = logging.getLogger("npl_tf")

# Replaying after each epoch takes about this many operations at most.
_WATCHED_OPERATIONS = 2**15
_FAR_OFF = 0.1


class Recipe(Resumable):
    """Batching, phases and restarts for one run of `model.fit`.

        model = recipe.build_model()
        model.fit(recipe.dataset, epochs=recipe.epochs, callbacks=recipe.callbacks, shuffle=False)

    Under tf.distribute, make the recipe and its model in the strategy's scope.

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
        may_be_noisy: False if the demonstrator is deterministic, so that only an exact fit will do.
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
        may_be_noisy: bool = True,
    ) -> None:
        self.spec, self.seed, self.preset, self.may_be_noisy = spec, seed, preset, may_be_noisy
        self.train, self.validation = as_examples(train), as_examples(validation)
        if not any(example["annotated"] for example in self.train):
            raise InputError("no training trace is annotated; at least one must show its calls")
        for example in (*self.train, *self.validation):
            widths = example["observations"].shape[1], example["actions"].shape[1]
            if widths != (spec.observation_size, spec.action_size):
                raise InputError("the examples are not of this Spec: their widths differ from its")
        if max(max_depth or 0, max_transitions or 0) > MAX_LATTICE:
            raise InputError(f"a lattice may have depth and transitions up to {MAX_LATTICE}")
        needed = Limits.of(self.train, depth=max_depth, transitions=max_transitions)
        # Empty calls and the arguments of calls leave no mark in a flat trace, so parses err more.
        hidden = needed.empty_calls or any(program.slots for program in spec.programs)
        settle = hidden and not all(example["annotated"] for example in self.train)
        self.limits, self.plan = needed.capped(), preset.plan(settle)
        if not self.limits.holds(needed):
            logger.info("the trees are too large for a lattice (%s); parsing alone will do", needed)
            skip = {Phase.LATTICE: Phase.WARM_UP}
            self.plan = [e._replace(phase=skip.get(e.phase, e.phase)) for e in self.plan]
        self.report: Report | None = None
        fingerprint = self._fingerprint() if checkpoint else ""
        super().__init__(seed, preset.steps_per_epoch, checkpoint, fingerprint)
        self.feed = Feed(spec, self.train, self.progress)
        self.watched = self._sample(self.validation or self.train)
        self.callbacks = [Phases(self), Selection(self), Checkpoints(self)]

    @property
    def epochs(self) -> int:
        return max(len(self.plan) - self.progress.epoch, 1)

    @property
    def current(self) -> Epoch:
        epoch = self.plan[min(self.progress.epoch, len(self.plan) - 1)]
        # If every fresh start has left many traces wrong, the demonstrator is taken to be noisy.
        noisy = self.may_be_noisy and self.far_off
        if noisy and epoch.phase == Phase.HARDEN and epoch.round == self.plan[-1].round:
            return epoch._replace(phase=Phase.SMOOTH, learning_rate=epoch.learning_rate / 2)
        return epoch

    @property
    def far_off(self) -> bool:
        """Whether the last round left many training traces wrong."""
        return len(self.progress.failing) > _FAR_OFF * len(self.train)

    @property
    def wants_detail(self) -> bool:
        """A grid's markers alone generalise best, so its detail waits until they have failed."""
        chosen = self.preset.model.get("encoder", {}).get("detail")
        if chosen is not None:
            return chosen
        return self.far_off or self.current.round >= 2

    @property
    def stage(self) -> str:
        return str(self.current.phase)

    @property
    def round_end(self) -> int:
        epochs = sum(epoch.round <= self.current.round for epoch in self.plan)
        return epochs * self.preset.steps_per_epoch

    @property
    def dataset(self) -> Any:
        """One epoch of split batches, drawn for the phase that the run is in."""
        dataset = epoch_dataset(self._batches, split_batch_spec(self.spec), self.steps_per_epoch)
        return replicas.to_all(self.strategy, dataset)

    def build_model(self) -> NPL:
        """A new model of the preset's sizes, compiled with its optimizer."""
        if tf.distribute.get_strategy() is not self.strategy:
            raise InputError("make the Recipe and its model in the same strategy's scope")
        return self.compiled(self.new_model(0), self.preset.optimizer())

    def reuse_model(self, model: NPL) -> NPL:
        """As `build_model`, but with the compiled code of a run on the same data and sizes."""
        for variable, fresh in zip(model.variables, self.new_model(0).variables, strict=True):
            variable.assign(fresh)
        clear(model.optimizer)
        if model.limits != self.limits:
            model.set_limits(self.limits)
        return model

    def new_model(self, round_index: int) -> NPL:
        self.seed_weights(round_index)
        style = style_of(self.feed.annotated, self.spec)
        encoder = self.preset.model.get("encoder", {})
        markers = find_markers(self._sample(self.train), self.spec, encoder.get("one_hot", False))
        options = {**self.preset.model, "encoder": {"markers": markers, **encoder}}
        return NPL(self.spec, self.limits, style=style, **options)

    def call_counts(self) -> CallCounts:
        """The call graph of the trees that training last learned from."""
        decode, programs = Codec(self.spec).decode_actions, self.spec.programs
        trees = self.feed.trees()
        return count_calls((programs[t["program"]].name, decode(t["actions"])) for t in trees)

    def _batches(self) -> Iterator[Any]:
        phase, feed = self.current.phase, self.feed
        draw = feed.single_traces if self.preset.paper_schedule else feed.batches
        yield from draw(
            phase, self.rng("batches", self.progress.epoch), self.preset.steps_per_epoch
        )

    def _sample(self, examples: list[Any]) -> list[Any]:
        order = self.rng("watched", 0).permutation(len(examples))
        sizes = np.array([len(examples[index]["observations"]) for index in order])
        return [examples[i] for i in order[within_budget(sizes, _WATCHED_OPERATIONS)]]

    def _fingerprint(self) -> str:
        digest = hashlib.sha256(repr((self.spec, self.seed, self.preset, self.limits)).encode())
        for example in (*self.train, *self.validation):
            for key in ("observations", "actions", "program", "annotated"):
                digest.update(np.asarray(example[key]).tobytes())
        return digest.hexdigest()
