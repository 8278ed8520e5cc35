"""The parser for noisy logs: two kinds of model score the arcs of one exact lattice."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from npl_tf.losses.stack_lattice import StackLattice
from npl_tf.prior import candidates
from npl_tf.prior.call_arguments import CallArguments, clue_values
from npl_tf.prior.marks import favour_marks, marked_spans
from npl_tf.prior.ngrams import Ngrams, Scores
from npl_tf.prior.positions import Positions, find
from npl_tf.prior.stacks import (
    ANY_CALL,
    FIRST_OPERATION,
    NOTHING,
    OPERATION,
    RETURN,
    TOP,
    StackGraph,
)
from npl_tf.traces.examples import Example, is_finished
from npl_tf.traces.spans import Span, with_calls
from npl_tf.traces.spec import Spec
from npl_tf.traces.trace import OP, POP, PUSH

_SCORES_PER_CHUNK = 2**22


class ParsedCalls(NamedTuple):
    """One trace's calls, in the order of opening."""

    spans: list[Span]
    arguments: list[list[int]]
    chances: list[float]  # that each is right
    missed: float  # how many other calls to expect

    def given_to(self, example: Example) -> Example:
        """The flat example that was parsed, annotated with these calls."""
        rows, width = example["actions"].tolist(), example["actions"].shape[1]
        operations, returning = [row for row in rows if row[0] == OP], [POP] + [0] * (width - 1)
        spans = [
            ([PUSH, program, *arguments], start, end)
            for (program, start, end), arguments in zip(self.spans, self.arguments, strict=True)
        ]
        tree = with_calls(operations, spans, returning, is_finished(example))
        return {
            **example,
            "actions": np.array(tree, np.int32).reshape(-1, width),
            "annotated": True,
        }

    @property
    def log_confidence(self) -> float:
        """That the whole tree is right, if errors are independent. A wrong call hides a missed."""
        wrong = len(self.chances) - sum(self.chances)
        return sum(map(math.log, self.chances)) - max(self.missed - wrong, 0)


@dataclasses.dataclass
class Crf:
    """A conditional random field, whose features read the operations on both sides.

    Attributes:
        quantiles: The bins of the observations' quantities.
        keys: `[feature]`, sorted.
        weights: `[feature, trait]`. See `traits`.
        move_scores: `[move]`.
    """

    quantiles: np.ndarray
    keys: np.ndarray
    weights: np.ndarray
    move_scores: np.ndarray

    def matrix(self, positions: Positions) -> tf.SparseTensor:
        """`[position, feature]`."""
        keys, scales = positions.features(self.quantiles)
        features = find(self.keys, keys)
        rows, columns = np.nonzero((features < len(self.keys)) & positions.known[:, None])
        indices = np.stack([rows, features[rows, columns]], axis=1)
        return tf.SparseTensor(indices, scales[columns], (len(positions), len(self.keys)))

    def scores(self, graph: StackGraph, positions: Positions) -> Scores:
        found = tf.sparse.sparse_dense_matmul(self.matrix(positions), self.weights)
        return Scores(found.numpy() @ traits(graph), self.move_scores)


def traits(graph: StackGraph) -> np.ndarray:
    """`[trait, event]`: what events have in common, so that they share their features' weights."""
    program, last, action = graph.events.T
    goes_on = (action == OPERATION) & np.isin(last, (OPERATION, FIRST_OPERATION))
    own = [
        trait & (program == one)
        for one in np.unique(program)
        for trait in (action == OPERATION, action == RETURN, goes_on)
    ]
    own += [action == one for one in np.unique(program[program != TOP])]
    # These hold for all programs, so there is more evidence for them and their prior is weaker.
    common = [(action == RETURN) & (last != ANY_CALL), (action >= 0) & (last != NOTHING), goes_on]
    rows = np.concatenate([own, 1.5 * np.array(common)], dtype=np.float32)
    return rows[rows.any(axis=1)]


def blend(weights: Sequence[float] | np.ndarray, scores: Sequence[Scores]) -> Scores:
    pairs = [(float(weight), one) for weight, one in zip(weights, scores, strict=True)]
    totals: Any = (sum(weight * one[part] for weight, one in pairs) for part in (0, 1))
    return Scores(*totals)


@dataclasses.dataclass
class StackParser:
    """What `fit_parser` finds. An `NPL` model holds it, and saves it with its weights.

    Attributes:
        experts: The CRF, the n-grams of the annotated traces, and perhaps those of all traces.
        weights: `[expert]`: their scores' factors.
        durations, calibration: The table and the weights for `candidates.evidence`.
        least_chance: Of a call that it reports.
    """

    lattice: StackLattice
    experts: list[Any]
    weights: np.ndarray
    durations: np.ndarray
    calibration: np.ndarray
    least_chance: np.ndarray
    arguments: CallArguments

    def __call__(self, spec: Spec, examples: Sequence[Example]) -> Iterator[ParsedCalls]:
        """Parses the operations of each example. An unknown name or argument is -1.

        It favours the calls that are marked in an example's trace, but may not keep them all.
        """
        sizes = np.cumsum([len(example["observations"]) for example in examples])
        chunks = sizes * self.lattice.width // _SCORES_PER_CHUNK
        for chunk in np.unique(chunks):
            members = np.flatnonzero(chunks == chunk).tolist()
            positions = Positions(spec, [examples[index] for index in members])
            marks = [marked_spans(spec, examples[index]) for index in members]
            scores = [expert.scores(self.lattice.graph, positions) for expert in self.experts]
            yield from self.decide(positions, *self.possible_calls(positions, scores, marks))

    def possible_calls(
        self, positions: Positions, scores: Sequence[Scores], marks: Sequence[Sequence[Span]] = ()
    ) -> tuple[candidates.Candidates, np.ndarray]:
        """The possible calls under the experts' `scores`, and the evidence for each."""
        graph = self.lattice.graph
        tallies = candidates.arc_tallies(graph)
        blended = blend(self.weights, scores)
        if any(marks):
            favour_marks(blended.events, graph, positions, marks)
        sums = self.lattice(*blended, positions.sizes, tallies)
        calls = candidates.candidates(graph, sums.tallies, positions)
        return calls, candidates.evidence(calls, positions, self.durations)

    def decide(
        self, positions: Positions, calls: candidates.Candidates, evidence: np.ndarray
    ) -> Iterator[ParsedCalls]:
        traces, count = positions.traces[calls.starts], len(positions.sizes)
        calls = calls._replace(chances=np.exp(-np.logaddexp(0, -evidence @ self.calibration)))
        chosen = candidates.choose(self.lattice.graph, calls, float(self.least_chance))
        missed = np.bincount(np.delete(traces, chosen), np.delete(calls.chances, chosen), count)
        calls, traces = candidates.Candidates(*(part[chosen] for part in calls)), traces[chosen]
        values = clue_values(positions, self.experts[0].quantiles, calls.starts, calls.ends)
        arguments, firsts = self.arguments(calls.programs, values), positions.firsts[traces]
        spans = calls._replace(starts=calls.starts - firsts, ends=calls.ends - firsts).spans
        columns = spans, arguments.tolist(), calls.chances.tolist()
        bounds = np.searchsorted(traces, np.arange(count + 1)).tolist()
        owns = itertools.starmap(slice, itertools.pairwise(bounds))
        for own, others in zip(owns, missed.tolist(), strict=True):
            yield ParsedCalls(columns[0][own], columns[1][own], columns[2][own], others)

    def arrays(self) -> dict[str, np.ndarray]:
        """All of it, by name, as `of` takes it."""
        stacks = self.lattice.graph.stacks
        found = {key: value for key, value in vars(self).items() if isinstance(value, np.ndarray)}
        found["stacks"] = np.array([program for stack in stacks for program in (TOP, *stack)])
        for name, part in [*enumerate(self.experts), ("arguments", self.arguments)]:
            found |= {f"{name}.{key}": value for key, value in vars(part).items()}
        return found

    @classmethod
    def of(cls, arrays: Mapping[str, Any]) -> StackParser:
        def make(kind: Any, prefix: str = "", **given: Any) -> Any:
            names = (field.name for field in dataclasses.fields(kind) if field.name not in given)
            return kind(**{name: np.array(arrays[prefix + name]) for name in names}, **given)

        listed = np.array(arrays["stacks"])
        stacks = [part[1:].tolist() for part in np.split(listed, np.flatnonzero(listed == TOP)[1:])]
        kinds = (Crf, Ngrams, Ngrams)[: len(arrays["weights"])]
        return make(
            cls,
            lattice=StackLattice(StackGraph(stacks)),
            experts=[make(kind, f"{index}.") for index, kind in enumerate(kinds)],
            arguments=make(CallArguments, "arguments."),
        )
