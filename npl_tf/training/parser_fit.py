"""Fits the stack parser, and finds by cross-validation what to expect of it.

Each expert is fitted without one fold of the annotated traces, and scores that fold. Those scores
choose the experts' weights and calibrate the calls' chances. Then the experts learn from all.
"""

import collections
import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from npl_tf.decoding.scripted import keeping_marks
from npl_tf.losses.stack_lattice import StackLattice
from npl_tf.model.stack_parser import Crf, StackParser, blend, traits
from npl_tf.prior.call_arguments import CallArguments, clue_values
from npl_tf.prior.candidates import UNCALIBRATED, durations
from npl_tf.prior.marks import marked_spans
from npl_tf.prior.ngrams import Counts, Ngrams, Scores
from npl_tf.prior.positions import Positions
from npl_tf.prior.stacks import StackGraph, choose_stacks
from npl_tf.traces.codec import Codec
from npl_tf.traces.examples import Example, marks_of
from npl_tf.traces.spans import Span, SpanCounts, call_extents, spans_of
from npl_tf.traces.spec import Spec
from npl_tf.traces.trace import PUSH
from npl_tf.training.lbfgs import minimize
from npl_tf.training.parser_data import (
    Annotated,
    annotated_sample,
    flat_sample,
    folds,
    marked_sample,
)

_MOST_WEIGHTS = 2**21  # of the CRF; beyond them it keeps its commonest features
# The experts' weights before any trace is held out, and how strongly they are drawn to those.
_USUAL_WEIGHTS, _WEIGHT_PRIOR = np.array([0.3, 0.7, 0.0]), 2.0
_CALIBRATION_PRIOR = 4.0
_FLAT_GAIN = 2.0  # nats: what flat traces must add to the held-out trees' log-probability


class Fold(NamedTuple):
    learned: Annotated
    held_out: Annotated
    scores: list[Scores]  # each expert's, of the held-out traces


@dataclasses.dataclass
class ParserFit:
    """A parser, and how it did on held-out traces.

    Attributes:
        held_out: Its counts in all folds, and `baseline` those of a guess that reads nothing.
        first_fold: The examples learned from and held out, whose counts come first. None if no
            trace could be held out.
    """

    parser: StackParser
    held_out: SpanCounts
    baseline: SpanCounts
    first_fold: tuple[Sequence[Example], Sequence[Example]] | None


def fit_parser(spec: Spec, examples: Sequence[Example]) -> ParserFit | None:
    """None if no annotated trace has a call with an operation. It draws nothing by any seed."""
    sample, flat_examples = annotated_sample(examples), flat_sample(examples)
    marked = [example for example in examples if marks_of(example) and not example["annotated"]]
    trees = [spans_of(example["actions"].tolist()) for example in sample]
    shown = {span[0] for tree in trees for span in tree}
    # Marks do not say what lies around them, so they add stacks only for programs that are new.
    marks = (marked_spans(spec, example) for example in marked)
    stacks = choose_stacks([*trees, *(own for own in marks if {s[0] for s in own} - shown)])
    if not shown:
        return None
    lattice = StackLattice(StackGraph(stacks))
    flat = Positions(spec, flat_examples) if flat_examples else None
    tried = []
    for parts in folds(sample):
        learned, held_out = (Annotated(spec, lattice, part) for part in parts)
        experts = _fit_experts(learned, flat)
        scores = [expert.scores(lattice.graph, held_out.positions) for expert in experts]
        tried.append(Fold(learned, held_out, scores))
    weights, loss = _weigh(tried, 2)
    if flat and tried:
        with_flat, lower_loss = _weigh(tried, 3)
        if lower_loss < loss - _FLAT_GAIN and with_flat[2] > 0:
            weights = with_flat
    flat = flat if len(weights) == 3 else None
    parser = _fit_all(spec, Annotated(spec, lattice, sample), flat, weights)
    if marked:  # it learns from their surroundings too, as it parses those
        parses = zip(marked, parser(spec, marked), strict=True)
        parsed = (keeping_marks(calls.given_to(one), Codec(spec)) for one, calls in parses)
        more = marked_sample(parsed)
        parser = _fit_all(spec, Annotated(spec, lattice, [*sample, *more]), flat, weights)
    first = (tried[0].learned.examples, tried[0].held_out.examples) if tried else None
    return ParserFit(parser, _calibrate(parser, tried), _baseline(tried), first)


def _fit_all(
    spec: Spec, everything: Annotated, flat: Positions | None, weights: np.ndarray
) -> StackParser:
    experts = _fit_experts(everything, flat)
    return StackParser(
        everything.lattice,
        experts,
        weights,
        durations(everything.trees, len(spec.programs)),
        UNCALIBRATED,
        np.array(0.4),
        _fit_arguments(spec, everything, experts[0].quantiles),
    )


def _fit_experts(data: Annotated, flat: Positions | None) -> list[Any]:
    graph, annotated = data.lattice.graph, (data.positions, data.counts)
    experts: list[Any] = [_fit_crf(data), Ngrams.fit(graph, annotated)]
    if flat:  # one step of EM, whose expectations the CRF guides
        scores = blend([0.5, 0.5], [expert.scores(graph, flat) for expert in experts])
        sums = data.lattice(*scores, flat.sizes)
        experts.append(Ngrams.fit(graph, annotated, (flat, Counts.of(sums.tallies, sums.moves))))
    return experts


def _fit_crf(data: Annotated) -> Crf:
    """Maximises the trees' probability, under a standard normal prior on each weight."""
    shared, num_moves = traits(data.lattice.graph), len(data.lattice.graph.moves)
    quantiles = data.positions.quantiles()
    keys, counts = np.unique(data.positions.features(quantiles)[0], return_counts=True)
    keys = np.sort(keys[np.argsort(-counts, kind="stable")[: _MOST_WEIGHTS // len(shared)]])

    def crf(point: np.ndarray) -> Crf:
        return Crf(quantiles, keys, point[num_moves:].reshape(len(keys), -1), point[:num_moves])

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        events = tf.sparse.sparse_dense_matmul(matrix, crf(point).weights).numpy() @ shared
        loss, slopes = data.loss(Scores(events, point[:num_moves].astype(float)))
        weights = tf.sparse.sparse_dense_matmul(matrix, slopes.events @ shared.T, adjoint_a=True)
        gradient = np.concatenate([slopes.moves, weights.numpy().ravel()], dtype=np.float32)
        return loss + float(point @ point) / 2, gradient + point

    start = np.zeros(num_moves + len(keys) * len(shared), np.float32)
    matrix = crf(start).matrix(data.positions)
    return crf(minimize(objective, start))


def _weigh(tried: Sequence[Fold], count: int) -> tuple[np.ndarray, float]:
    """The weights of the first experts under which the held-out trees are likeliest; the loss."""
    usual = _USUAL_WEIGHTS[:count]

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        gradient = _WEIGHT_PRIOR * (weights - usual)
        total = gradient @ (weights - usual) / 2
        for _, held_out, scores in tried:
            loss, slopes = held_out.loss(blend(weights, scores[:count]))
            total += loss
            gradient += [sum(map(np.vdot, one, slopes, strict=True)) for one in scores[:count]]
        return total, gradient

    weights = minimize(objective, usual, iterations=20, tolerance=1e-4)
    return weights, objective(weights)[0]


def _calibrate(parser: StackParser, tried: Sequence[Fold]) -> SpanCounts:
    """Sets the parser's calibration by logistic regression, and counts its held-out calls."""
    found, labels, counts = [], [], SpanCounts()
    for learned, held_out, scores in tried:
        own = dataclasses.replace(parser, durations=durations(learned.trees, len(parser.durations)))
        found.append(own.possible_calls(held_out.positions, scores[: len(parser.weights)]))
        right = set(_laid_out(held_out))
        labels += [span in right for span in found[-1][0].spans]
    rows = np.concatenate([np.zeros((0, len(UNCALIBRATED))), *(rows for _, rows in found)])

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        odds, pull = rows @ weights, _CALIBRATION_PRIOR * (weights - UNCALIBRATED)
        loss = np.logaddexp(0, odds).sum() - odds @ labels + pull @ (weights - UNCALIBRATED) / 2
        return loss, (np.exp(-np.logaddexp(0, -odds)) - labels) @ rows + pull

    parser.calibration = minimize(objective, UNCALIBRATED, iterations=200, tolerance=1e-8)
    for _ in range(2):  # the best threshold is half the F1, which hardly depends on it in turn
        parser.least_chance = np.array(np.clip((counts.f1 or 0.7) / 2, 0.05, 0.5))
        counts = SpanCounts()
        for (_, held_out, _), calls in zip(tried, found, strict=True):
            parses = parser.decide(held_out.positions, *calls)
            for parsed, tree in zip(parses, held_out.trees, strict=True):
                counts.add(parsed.spans, tree)
    return counts


def _laid_out(data: Annotated) -> list[Span]:
    """All the calls, with positions that count through the traces."""
    trees = zip(data.trees, data.positions.firsts.tolist(), strict=True)
    return [
        (name, first + start, first + end) for tree, first in trees for name, start, end in tree
    ]


def _fit_arguments(spec: Spec, data: Annotated, quantiles: np.ndarray) -> CallArguments:
    calls, arguments = _laid_out(data), []
    for actions in (example["actions"] for example in data.examples):
        has_span = [start < end for _, start, end in call_extents(actions.tolist())]
        arguments.append(actions[actions[:, 0] == PUSH, 2:][np.array(has_span, bool)])
    values = clue_values(data.positions, quantiles, *np.transpose(calls)[1:])
    return CallArguments.fit(spec, calls, values, np.concatenate(arguments))


def _baseline(tried: Sequence[Fold]) -> SpanCounts:
    """Without reading the operations, repeats the commonest program and length of a call."""
    counts = SpanCounts()
    for learned, held_out, _ in tried:
        shapes = collections.Counter((name, end - start) for name, start, end in _laid_out(learned))
        for tree, size in zip(held_out.trees, held_out.positions.sizes, strict=True):
            guesses = [
                (name, end - length, end)
                for (name, length), _ in shapes.most_common(1)
                for end in range(length, size, length)
            ]
            counts.add(guesses, tree)
    return counts
