"""For a model without a script: when its network has trained enough, and what is to parse."""

import functools
import logging
from collections.abc import Callable, Sequence

import numpy as np

from npl_tf.decoding.evaluation import replay_outcomes
from npl_tf.decoding.parsing import parse_by_network
from npl_tf.model.npl import NPL
from npl_tf.model.stack_parser import StackParser
from npl_tf.prior.stacks import choose_stacks, with_stacks
from npl_tf.traces.examples import Example, within_budget
from npl_tf.traces.outcomes import Scores
from npl_tf.traces.spans import SpanCounts, spans_of
from npl_tf.traces.spec import Spec
from npl_tf.training import stages
from npl_tf.training.parser_fit import ParserFit, fit_parser
from npl_tf.training.report import Parsing, Report

logger = logging.getLogger("npl_tf")

_COMPARED_OPERATIONS = 2**12


class ParserChoice:
    """The part of a training run that concerns parsing. Nothing is fitted until it is needed."""

    def __init__(self, spec: Spec, examples: Sequence[Example]) -> None:
        self._spec, self._examples = spec, examples
        self._annotated = [example for example in examples if example["annotated"]]

    @functools.cached_property
    def _fit(self) -> ParserFit | None:
        logger.info("fitting a parser to the annotated traces, by cross-validation")
        return fit_parser(self._spec, self._examples)

    def network_is_done(self, model: NPL, score: float, conflict: bool, first_look: bool) -> bool:
        """Whether more training is of no use to a network that has had its warm-up.

        Args:
            score: Its share of right operations in held-out traces.
            conflict: Whether two traces contradict each other, so that no exact fit exists.
            first_look: False once it has learned from flat traces, which may unsettle it at first.
        """
        least = stages.HOPELESS_IF_NOISY if conflict else stages.HOPELESS
        hopeless = first_look and score < least
        if not (hopeless or conflict) or not self._lattice_holds_the_calls():
            return False
        seen = Scores.of(replay_outcomes(model, _some(self._annotated)))
        if seen.exact > stages.MEMORISED:
            return False
        if hopeless:
            return True
        # It lacks no data, and hardening would only teach it trees that are mostly wrong.
        if seen.operations - score > stages.SMALL_GAP or not self._fit:
            return False
        return (self._fit.held_out.f1 or 1) < stages.GUESSWORK

    def _lattice_holds_the_calls(self) -> bool:
        trees = [spans_of(example["actions"].tolist()) for example in self._annotated]
        stacks = set(choose_stacks(trees))
        held = [stack in stacks for tree in trees for stack, _ in with_stacks(tree)]
        return sum(held) >= stages.NEARLY_ALL * len(held)

    def choose(
        self, model: NPL, report: Report, warmed_up: Callable[[Sequence[Example]], NPL] | None
    ) -> tuple[StackParser | None, Parsing | None]:
        """The stack parser unless the network does better, and what to expect of the one chosen.

        Args:
            model, report: The trained network, and how it acts.
            warmed_up: Gives a new network that has learned from some annotated examples alone.
                The trained one has seen them all, so it cannot be judged on held-out trees.
        """
        exact = report.validation.exact if report.validation else 0
        if min(exact, report.train.tree or 0) >= stages.MOSTLY_EXACT or not (fit := self._fit):
            return None, None
        own = Parsing.of("stacks", fit.held_out, fit.baseline, len(fit.parser.experts) == 3)
        # Long training on flat traces can take a network that acts well far beyond a new one.
        acts_well = report.validation and report.validation.operations >= stages.APPROXIMATE
        if acts_well and report.steps > stages.FIRST_LOOK:
            seen = _beam_counts(model, self._annotated).f1 or 0
            if seen >= max(stages.NEARLY_ALL, own.span_f1 or 0):
                return None, None
        if fit.first_fold and warmed_up:
            learned, held_out = fit.first_fold
            errors = _errors(SpanCounts(fit.held_out.traces[: len(_some(held_out))]))
            if _clearly_fewer(0, errors):
                beam = _beam_counts(warmed_up(learned), held_out)
                if _clearly_fewer(_errors(beam), errors):
                    baseline = SpanCounts(fit.baseline.traces[: len(beam.traces)])
                    return None, Parsing.of("network", beam, baseline, False)
        return fit.parser, own


def _some(examples: Sequence[Example]) -> Sequence[Example]:
    sizes = np.array([len(example["observations"]) for example in examples])
    return examples[: within_budget(sizes, _COMPARED_OPERATIONS).sum()]


def _beam_counts(model: NPL, examples: Sequence[Example]) -> SpanCounts:
    counts, examples = SpanCounts(), _some(examples)
    for example, found in zip(examples, parse_by_network(model, examples), strict=True):
        counts.add(*(spans_of(one["actions"].tolist()) for one in (found.example, example)))
    return counts


def _errors(counts: SpanCounts) -> float:
    """Wrong and missed calls, on the scale of span F1, so that finding no call wins nothing."""
    return 2 * sum(annotated for *_, annotated in counts.traces) * (1 - (counts.f1 or 0))


def _clearly_fewer(errors: float, others: float) -> bool:
    """By two standard deviations, if errors come one by one."""
    return others - errors > 2 * (errors + others) ** 0.5
