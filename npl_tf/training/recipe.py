"""One training run: the dataset and callbacks that it hands to `model.fit`."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from npl_tf.backend import replicas
from npl_tf.decoding.evaluation import replay_outcomes
from npl_tf.errors import InputError
from npl_tf.layers.features import find_markers
from npl_tf.model.batches import split_batch_spec
from npl_tf.model.npl import NPL
from npl_tf.prior.style import style_of
from npl_tf.scripts.script import Script
from npl_tf.traces.calls import CallCounts, count_calls
from npl_tf.traces.codec import Codec
from npl_tf.traces.examples import Example, as_examples, is_finished, random_sample, repeated_share
from npl_tf.traces.limits import MAX_LATTICE, Limits
from npl_tf.traces.outcomes import Scores
from npl_tf.traces.spec import Spec
from npl_tf.training import stages
from npl_tf.training.driver import Draw, Driver, clear, epoch_dataset
from npl_tf.training.feed import Feed
from npl_tf.training.fingerprint import fingerprint_of
from npl_tf.training.hardening import choose_traces, parse_flat
from npl_tf.training.labels import Proposed
from npl_tf.training.parser_choice import ParserChoice
from npl_tf.training.parser_fit import fit_parser
from npl_tf.training.presets import DEFAULT, Preset
from npl_tf.training.report import Report, Verdict
from npl_tf.training.scripting import ScriptSearch
from npl_tf.training.stages import STAGES, Epoch, Phase

logger = logging.getLogger("npl_tf")


class Recipe(Driver):
    """Batching, phases and restarts for one run of `model.fit`.

        model = recipe.build_model()
        model.fit(recipe.dataset, epochs=recipe.epochs, callbacks=recipe.callbacks, shuffle=False)

    Under tf.distribute, make the recipe and its model in the strategy's scope.

    `epochs` is the most that the run can take. Afterwards the model has the weights that
    validated best, and a script if one explains every trace, or else perhaps a `parser`. `report`
    says how it does, and so does the model's `assessment`.

    Args:
        spec: The examples' vocabulary.
        train: Unbatched examples, as a dataset or a list. If none is annotated, the run proposes
            programs, and its own `spec` has those.
        validation: The same, for choosing the weights to keep. Without it, `train` does that.
        seed: Fixes the weights, the batches and the noise. It seeds Keras's global generators.
        preset: Sizes and schedule.
        max_depth, max_transitions: The lattice's L and S, in place of the annotated traces'.
        checkpoint: A file that is written after each epoch, and resumed from if it exists.
        may_be_noisy: False if the demonstrator is deterministic, so that only an exact fit will do.
        script: False trains the network alone, as the paper does.
        data_settings: How the data was chosen, as plain JSON, for the assessment to keep.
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
        script: bool = True,
        data_settings: Mapping[str, Any] | None = None,
    ) -> None:
        self.seed, self.preset, self.may_be_noisy = seed, preset, may_be_noisy
        self.train, self.validation = as_examples(train), as_examples(validation)
        for example in (*self.train, *self.validation):
            widths = example["observations"].shape[1], example["actions"].shape[1]
            if widths != (spec.observation_size, spec.action_size):
                raise InputError("the examples are not of this Spec: their widths differ from its")
        self.proposed = None
        if not any(example["annotated"] for example in self.train):
            if not (script and self.train):
                raise InputError("no training trace is annotated; the network alone needs one")
            self.proposed = Proposed.of(spec, self.train, self.validation)
            spec, self.train, self.validation = self.proposed[:3]
        self.spec = spec
        if max(max_depth or 0, max_transitions or 0) > MAX_LATTICE:
            raise InputError(f"a lattice may have depth and transitions up to {MAX_LATTICE}")
        needed = Limits.of(self.train, depth=max_depth, transitions=max_transitions)
        self.limits, self.data_settings = needed.capped(), dict(data_settings or {})
        self.report: Report | None = None
        self._has_script_trees = self._gave_up = False
        encoder = preset.model.get("encoder", {})
        markers = find_markers(self._sample(self.train), spec, encoder.get("one_hot", False))
        self._encoder = {"markers": markers, **encoder}
        self._has_markers = any(self._encoder["markers"] or ())
        settings, examples = (seed, preset, self.limits), (*self.train, *self.validation)
        fingerprint = fingerprint_of(spec, settings, examples) if checkpoint else ""
        super().__init__(self._plan(needed), preset.steps_per_epoch, seed, checkpoint, fingerprint)
        trees = dict(zip(self.progress.chosen, self.progress.trees, strict=True))
        self.feed = Feed(spec, self.train, trees)
        self.watched = self._sample(self.validation or self.train)
        found = self.proposed.induction if self.proposed else None
        self.scripts = ScriptSearch(spec, self.train, self.validation, found) if script else None
        self._parsers = ParserChoice(spec, examples)
        other_phases = {entry["phase"] for entry in self.progress.history} - {Phase.HARDEN}
        self._only_hardens = bool(self.script) and self._may_skip_lattice and not other_phases
        self._fit_plan_to_script()
        if self.scripts and trees:  # the stopped run may have found one from its parses
            self.scripts.retry(trees)

    def _sample(self, examples: list[Example]) -> list[Example]:
        return random_sample(examples, stages.VALIDATED_OPERATIONS, self.rng("watched", 0))

    def _plan(self, needed: Limits) -> list[Epoch]:
        plan = self.preset.plan()
        detail_waits = self._has_markers and self._encoder.get("detail") is None
        if detail_waits and self.preset.rounds == 1 and not self.preset.paper_schedule:
            longer = dataclasses.replace(self.preset, rounds=3).plan()
            plan = [epoch for epoch in longer if epoch.round <= 1]  # to restart with the detail
        if not self.limits.holds(needed):
            logger.info("the trees are too large for a lattice (%s); parsing alone will do", needed)
            plan = [
                e._replace(phase=Phase.WARM_UP) if e.phase == Phase.LATTICE else e for e in plan
            ]
        return plan

    def _fit_plan_to_script(self) -> None:
        """A script that is known from the start gives every tree, so hardening is all there is."""
        if self._only_hardens:
            exact = (entry["steps"] for entry in self.progress.history if entry["val_exact"] == 1)
            self.plan = self.preset.hardening_alone(next(exact, None))

    @property
    def current(self) -> Epoch:
        epoch = super().current
        if epoch.phase == Phase.LATTICE and self._may_skip_lattice and self._validates_exactly:
            return epoch._replace(phase=Phase.WARM_UP)
        # If many traces stay wrong, the demonstrator counts as noisy; after a conflict, sooner.
        first = 1 if self._conflict and not self._has_markers else self.preset.rounds - 1
        noisy = self.may_be_noisy and self.far_off and epoch.round >= first
        if noisy and epoch.phase == Phase.HARDEN:
            rate = epoch.learning_rate * STAGES[Phase.SMOOTH].learning_rate
            return epoch._replace(phase=Phase.SMOOTH, learning_rate=rate)
        return epoch

    @property
    def script(self) -> Script | None:
        return self.scripts.found.script if self.scripts else None

    @property
    def _may_skip_lattice(self) -> bool:
        return bool(self.preset.harden_steps) and "lattice" not in self.preset.model

    @property
    def _validates_exactly(self) -> bool:
        latest = self.progress.history[-1:]
        return bool(self.validation) and any(entry["val_exact"] == 1 for entry in latest)

    @property
    def _conflict(self) -> bool:
        """Whether two traces contradict each other, so that no exact fit exists."""
        return self.may_be_noisy and bool(self.scripts and self.scripts.found.conflict)

    @property
    def far_off(self) -> bool:
        """Whether the last round left many training traces wrong."""
        return len(self.progress.failing) > stages.FAR_OFF * len(self.train)

    @property
    def wants_detail(self) -> bool:
        """Whether the encoder sees all of a grid, and not only its markers, such as the agent.

        Markers alone generalise best, so the rest waits until they have failed.
        """
        if (chosen := self._encoder.get("detail")) is not None:
            return chosen
        return self.far_off or self.current.round >= min(
            self.plan[-1].round or 1, stages.DETAIL_ROUND
        )

    @property
    def dataset(self) -> Any:
        """One epoch of split batches, drawn for the phase that the run is in."""
        return replicas.to_all(self.strategy, self.dataset_of(split_batch_spec(self.spec)))

    def build_model(self) -> NPL:
        """A new model of the preset's sizes, compiled with its optimizer."""
        if tf.distribute.get_strategy() is not self.strategy:
            raise InputError("make the Recipe and its model in the same strategy's scope")
        model = self.compiled(self.new_model(0), self.preset.optimizer())
        model.expect_flat_parts(False)
        return model

    def reuse_model(self, model: NPL) -> NPL:
        """As `build_model`, but with the compiled code of a run on the same data and sizes."""
        for variable, fresh in zip(model.variables, self.new_model(0).variables, strict=True):
            variable.assign(fresh)
        clear(model.optimizer)
        if model.limits != self.limits:
            model.set_limits(self.limits)
        return model

    def new_model(self, round_index: int, examples: Sequence[Example] = ()) -> NPL:
        self.seed_weights(round_index)
        options = {**self.preset.model, "encoder": self._encoder}
        style = style_of(examples or self.train, self.spec)
        return NPL(self.spec, self.limits, style=style, **options)

    def call_counts(self) -> CallCounts:
        """The call graph of the trees that training last learned from."""
        decode, programs = Codec(self.spec).decode_actions, self.spec.programs
        trees = self.proposed.trees if self.proposed else self.feed.trees
        return count_calls((programs[t["program"]].name, decode(t["actions"])) for t in trees)

    def on_train_begin(self, logs: Any = None) -> None:
        super().on_train_begin(logs)
        if self.progress.limits:
            self.model.set_limits(Limits(**self.progress.limits))

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._fit_plan_to_script()
        super().on_epoch_begin(epoch, logs)

    def prepare(self, epoch: Epoch) -> None:
        super().prepare(epoch)
        model, self._detail = self.model, self.wants_detail
        model.set_detail(self._detail)
        if STAGES[Phase(self.stage)].flat:
            model.expect_flat_parts(True)
        decay = self.preset.weight_decay * STAGES[Phase(self.stage)].weight_decay
        if model.optimizer.weight_decay != decay:
            model.optimizer.weight_decay = decay
            model.make_train_function(force=True)  # the decay is a constant in its graph
        if (epoch.parse or self._only_hardens) and not self._has_script_trees:
            self.use_trees(self._find_trees(epoch))
            self._has_script_trees = bool(self.script)

    def _find_trees(self, epoch: Epoch) -> dict[int, np.ndarray]:
        """The script's trees, or else the network's parses, by the training examples' indices."""
        rng = self.rng("trees", epoch.round)
        chosen = choose_traces(self.train, self.progress.failing, epoch.round, rng)
        if not self.script:
            parses = parse_flat(self.model, self.train, chosen, self.preset.style_penalty)
            later = self.plan[self.progress.epoch + 1 :]
            if self.scripts and not any(e.parse and e.round == epoch.round for e in later):
                self.scripts.retry(parses)
        if self.scripts and self.script:
            return self.scripts.trees(chosen)
        return {index: self.train[index]["actions"] for index in chosen} | parses

    def use_trees(self, trees: Mapping[int, np.ndarray]) -> None:
        """From now on, hardens on these actions of the training traces with these indices."""
        self.progress.chosen, self.progress.trees = list(trees), list(trees.values())
        self.feed = Feed(self.spec, self.train, trees)
        whole = Limits.of(filter(is_finished, self.feed.trees))
        needed = Limits.covering([self.model.limits, whole]).capped()
        if not self.model.limits.holds(needed):
            logger.info("parsed trees exceed the lattice's limits; raising them to %s", needed)
            self.model.set_limits(needed)
            self.progress.limits = dataclasses.asdict(needed)

    def draw(self) -> Draw:
        stage, entropy = STAGES[Phase(self.stage)], self.entropy("batches", self.progress.epoch)
        if self.preset.paper_schedule:
            return self.feed.single_traces(stage, entropy, self.steps_per_epoch)
        return self.feed.batches(stage, self.model, entropy, self.steps_per_epoch)

    def validate(self) -> tuple[float, dict[str, float]]:
        scores = Scores.of(replay_outcomes(self.model, self.watched))
        return scores.operations, {"val_exact": scores.exact, "val_operations": scores.operations}

    def tolerance(self, best_score: float) -> float:
        count = sum(len(example["observations"]) for example in self.watched)
        standard_error = (best_score * (1 - best_score) / count) ** 0.5
        return max(stages.WORSE_BY_STANDARD_ERRORS * standard_error, stages.WORSE_BY)

    def keep_best(self) -> None:
        super().keep_best()
        self.progress.best_detail = self._detail

    def restore_best(self) -> None:
        super().restore_best()
        self.model.set_detail(self.progress.best_detail)

    def has_learned(self) -> bool:
        self._replay_all()
        goes_on = self.progress.failing and not (self.script or self._restart_is_futile)
        if goes_on and self.progress.epoch < len(self.plan):
            logger.info("%d traces still fail; training goes on", len(self.progress.failing))
        return not goes_on

    @property
    def _restart_is_futile(self) -> bool:
        """At a round's end. Restarts look for an exact fit, and after a conflict there is none."""
        done = self.progress.epoch
        if not (self._conflict and done < len(self.plan) and self.plan[done - 1].check):
            return False
        validated = bool(self.validation) and self.progress.best_score == 1
        return validated or self.progress.history[-1]["phase"] == Phase.SMOOTH

    def gives_up(self) -> bool:
        look = (self.steps_done - stages.FIRST_LOOK) // self.steps_per_epoch
        due = 0 <= look < stages.LOOKS
        sees_all = self._detail or not self._has_markers
        if not (due and sees_all and self._may_need_parser) or self.preset.paper_schedule:
            return False
        self._gave_up = self._parsers.network_is_done(
            self.model, self.progress.best_score, self._conflict, first_look=look == 0
        )
        return self._gave_up

    @property
    def _may_need_parser(self) -> bool:
        return bool(self.scripts) and self.may_be_noisy and not self.script

    def conclude(self) -> None:
        super().conclude()
        report = self.report if self.report and self.progress.finished else self._replay_all()
        if self.proposed:
            fit = None if self.script else fit_parser(self.spec, self.proposed.trees)
            self.model.parser = fit.parser if fit else None
            self.report = report = report.of_proposal(len(self.spec.programs) > 1)
        elif self._may_need_parser:
            trial = self._warmed_up if self.progress.finished else None
            self.model.parser, parsing = self._parsers.choose(self.model, report, trial)
            self.report = report = report.with_parsing(parsing)
        calls = [[*edge, count] for edge, count in self.call_counts().items()]
        self.model.script = self.script
        self.model.noisy = report.verdict == Verdict.APPROXIMATE and (
            report.conflict or repeated_share(self.watched) < stages.RARE_REPEATS
        )
        self.model.assessment = report.assessment({**self.data_settings, "calls": calls})
        self.model.warn_if_unreliable(acting=report.verdict != Verdict.PARSES_ONLY)

    def _warmed_up(self, examples: Sequence[Example]) -> NPL:
        """A new network after the warm-up on these examples."""
        stage, trial = STAGES[Phase.WARM_UP], self.new_model(0, examples)
        at_once = self.model.steps_per_execution
        steps = max(self.preset.warm_up_steps // at_once, 1) * at_once
        draw = Feed(self.spec, examples, {}).batches(stage, None, self.entropy("trial", 0), steps)
        dataset = epoch_dataset(draw, split_batch_spec(self.spec), steps)
        self.train_aside(trial, dataset, self.preset.learning_rate * stage.learning_rate)
        trial.set_detail(self.progress.best_detail)
        return trial

    def _replay_all(self) -> Report:
        """Replays every trace with the best weights, which stay in the model."""
        self.restore_best()
        outcomes = replay_outcomes(self.model, self.train)
        self.progress.failing = [i for i, outcome in enumerate(outcomes) if not outcome.right]
        held_out = replay_outcomes(self.model, self.validation)
        restarted = self.plan[self.progress.epoch - 1].round > 0
        tried_all = restarted or self._gave_up or self._restart_is_futile
        self.report = Report.of(
            Scores.of(outcomes),
            Scores.of(held_out) if held_out else None,
            self.steps_done,
            may_be_noisy=self.may_be_noisy and tried_all,
        )
        if scripts := self.scripts:
            self.report = self.report.given(scripts.found, scripts.names(scripts.found.to_annotate))
        return self.report
