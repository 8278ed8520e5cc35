"""The recipe's decisions, as callbacks around each epoch of `model.fit`."""

import dataclasses
import logging
from typing import TYPE_CHECKING, Any

import keras

from npl_tf.decoding.evaluation import evaluate_examples, replay_outcomes
from npl_tf.traces.examples import is_finished
from npl_tf.traces.limits import Limits
from npl_tf.traces.outcomes import Scores
from npl_tf.training.presets import Phase
from npl_tf.training.report import Report, Verdict
from npl_tf.training.resumable import clear

if TYPE_CHECKING:
    from npl_tf.training.recipe import Recipe

logger = logging.getLogger("npl_tf")

_TOLERANCE = 0.002  # the least difference in validation scores that counts
_SMOOTH_DECAY = 4.0  # times the usual weight decay, against memorising a demonstrator's whims


class _RecipeCallback(keras.callbacks.Callback):
    def __init__(self, recipe: "Recipe") -> None:
        super().__init__()
        self.recipe = recipe
        self.progress = recipe.progress


class Phases(_RecipeCallback):
    """Prepares each epoch of the plan: a restart, its rate, its trees and their priorities."""

    def on_train_begin(self, logs: Any = None) -> None:
        if self.progress.limits:
            self.model.set_limits(Limits(**self.progress.limits))

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        recipe, model, plan = self.recipe, self.model, self.recipe.current
        if plan.restart:
            logger.info("training has stalled; restarting from new weights")
            model.set_weights(recipe.new_model(plan.round).get_weights())
            clear(model.optimizer)
        model.set_detail(recipe.wants_detail)
        model.optimizer.learning_rate = plan.learning_rate
        decay = recipe.preset.weight_decay * (_SMOOTH_DECAY if plan.phase == Phase.SMOOTH else 1)
        if model.optimizer.weight_decay != decay:
            model.optimizer.weight_decay = decay
            model.make_train_function(force=True)  # the decay is a constant in its graph
        if plan.parse:
            rng = recipe.rng("trees", plan.round)
            recipe.feed.choose_trees(model, rng, plan.round, recipe.preset.style_penalty)
            self._raise_limits()
        if plan.phase == Phase.HARDEN:
            recipe.feed.prioritise(model)

    def _raise_limits(self) -> None:
        whole = [tree for tree in self.recipe.feed.trees() if is_finished(tree)]
        needed = Limits.covering([self.model.limits, Limits.of(whole)]).capped()
        if not self.model.limits.holds(needed):
            logger.info("parsed trees exceed the lattice's limits; raising them to %s", needed)
            self.model.set_limits(needed)
            self.progress.limits = dataclasses.asdict(needed)


class Selection(_RecipeCallback):
    """Validates each epoch, keeps the best weights, and stops once the traces are learned."""

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        recipe, progress, plan = self.recipe, self.progress, self.recipe.current
        weights, detail = self.model.get_weights(), recipe.wants_detail
        progress.epoch += 1
        recipe.require_finite(logs["loss"], *weights)
        scores = evaluate_examples(self.model, recipe.watched)
        logs.update(val_exact=scores.exact, val_operations=scores.operations)
        progress.history.append({**logs, "steps": recipe.steps_done, "phase": str(plan.phase)})
        best = progress.best_score = max(progress.best_score, scores.operations)
        count = sum(len(example["observations"]) for example in recipe.watched)
        # Later weights have had longer to settle, so they win unless they are clearly worse.
        if scores.operations >= best - max(2 * (best * (1 - best) / count) ** 0.5, _TOLERANCE):
            progress.best_weights, progress.best_detail = weights, detail
        if plan.check:
            self._check()
            progress.finished = not progress.failing or progress.epoch >= len(recipe.plan)
            if not progress.finished:
                logger.info("%d traces still fail; training goes on", len(progress.failing))
            self.model.set_weights(weights)
        self.model.stop_training |= progress.finished

    def on_train_end(self, logs: Any = None) -> None:
        if not self.progress.finished:
            self._check()
        self._restore_best()
        if report := self.recipe.report:
            self.model.noisy = report.verdict == Verdict.APPROXIMATE
            if report.warning:
                logger.warning("warning: %s", report.warning)

    def _restore_best(self) -> None:
        self.model.set_weights(self.progress.best_weights)
        self.model.set_detail(self.progress.best_detail)

    def _check(self) -> None:
        """Replays every trace with the best weights, which stay in the model."""
        recipe = self.recipe
        self._restore_best()
        outcomes = replay_outcomes(self.model, recipe.train)
        self.progress.failing = [i for i, outcome in enumerate(outcomes) if not outcome.right]
        recipe.report = Report.of(
            Scores.of(outcomes),
            evaluate_examples(self.model, recipe.validation) if recipe.validation else None,
            recipe.steps_done,
            may_be_noisy=recipe.may_be_noisy and recipe.plan[self.progress.epoch - 1].round > 0,
        )
