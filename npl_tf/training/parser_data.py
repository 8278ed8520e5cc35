"""The traces from which the stack parser learns, and their division into folds."""

import logging
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from npl_tf.losses.stack_lattice import LARGEST_SCORE, StackLattice
from npl_tf.prior.ngrams import Counts, Scores
from npl_tf.prior.positions import Positions
from npl_tf.traces.examples import Example, depth_changes, marks_of, random_sample
from npl_tf.traces.spans import spans_of
from npl_tf.traces.spec import Spec
from npl_tf.traces.trace import OP, POP

logger = logging.getLogger("npl_tf")

FOLDS = 5
ANNOTATED_POSITIONS, FLAT_POSITIONS = 2**17, 2**15  # about the most that it learns from
_ENOUGH_CALLS = 4000  # once so many have been held out, further folds would say little more
_LONG, _PIECE, _CALLS_PER_PIECE = 2047, 400, 10


class Annotated:
    """Some annotated examples, with their trees as arcs of a lattice."""

    def __init__(self, spec: Spec, lattice: StackLattice, examples: Sequence[Example]) -> None:
        self.examples, self.lattice, graph = examples, lattice, lattice.graph
        self.positions = positions = Positions(spec, examples)
        self.trees = [spans_of(example["actions"].tolist()) for example in examples]
        places = zip(self.trees, positions.sizes.tolist(), positions.firsts, strict=True)
        paths = [graph.path(tree, size - 1) + np.array([first, 0]) for tree, size, first in places]
        where, moves = np.concatenate(paths).T
        totals = np.bincount(moves, minlength=len(graph.moves))
        self.counts = Counts(where, graph.move_events[moves], np.ones(len(moves)), totals)

    def loss(self, scores: Scores) -> tuple[float, Scores]:
        """The negative log-probability of the trees, and its gradient."""
        events = np.clip(scores.events, -2 * LARGEST_SCORE, LARGEST_SCORE)
        sums, taken = self.lattice(events, scores.moves, self.positions.sizes), self.counts[:2]
        own = events[taken].sum(dtype=float) + scores.moves @ self.counts.moves
        np.subtract.at(sums.tallies, taken, 1)
        return sums.log_total - own, Scores(sums.tallies, sums.moves - self.counts.moves)


def annotated_sample(examples: Sequence[Example]) -> list[Example]:
    """The annotated examples in a fixed random order. If they are few or long, in pieces."""
    annotated = [example for example in examples if example["annotated"]]
    total = sum(len(example["observations"]) for example in annotated)
    few = len(annotated) < FOLDS - 1
    pieces: list[Example] = []
    for example in annotated:
        whole = not few and len(example["observations"]) <= _LONG
        pieces += [example] if whole else _pieces(example, min(total // (2 * FOLDS), _PIECE))
    if len(sample := _sample(pieces, ANNOTATED_POSITIONS)) < len(pieces):
        logger.info("the parser learns from %s annotated operations", f"{ANNOTATED_POSITIONS:,}")
    return sample


def flat_sample(examples: Sequence[Example]) -> list[Example]:
    """Some of the flat examples. A long one is cut off."""
    flat = [
        {**e, "actions": e["actions"][: _LONG - 1], "observations": e["observations"][:_LONG]}
        if len(e["observations"]) > _LONG
        else e
        for e in examples
        if not e["annotated"]
    ]
    return _sample(flat, FLAT_POSITIONS)


def marked_sample(parsed: Iterable[Example]) -> list[Example]:
    """The stretches around the marks of parsed examples, from one top-level action to another."""
    pieces = []
    for example in parsed:
        actions, last = example["actions"], len(example["actions"])
        done = np.append(0, np.cumsum(actions[:, 0] == OP))
        cuts = np.flatnonzero(np.append(0, np.cumsum(depth_changes(actions))) == 0)
        cuts = np.unique([*cuts, last])
        near = np.zeros(len(cuts) + 1, bool)  # for the stretch that ends at each cut
        for _, start, end in marks_of(example):
            near[1:-1] |= (done[cuts[1:]] >= start) & (done[cuts[:-1]] <= end)
        for first, cut in cuts[np.flatnonzero(np.diff(near))].reshape(-1, 2).tolist():
            observations = example["observations"][done[first] : done[cut] + 1]
            pieces.append({**example, "actions": actions[first:cut], "observations": observations})
    return _sample(pieces, FLAT_POSITIONS)


def folds(examples: Sequence[Example]) -> Iterator[tuple[list[Example], list[Example]]]:
    """Examples to learn from, and those held out. One example alone gives none."""
    calls = 0
    for fold in range(min(FOLDS, len(examples)) * (len(examples) > 1)):
        held_out = list(examples[fold::FOLDS])
        yield [e for index, e in enumerate(examples) if index % FOLDS != fold], held_out
        calls += sum(len(spans_of(example["actions"].tolist())) for example in held_out)
        if calls >= _ENOUGH_CALLS:
            return


def _sample(examples: list[Example], budget: int) -> list[Example]:
    return random_sample(examples, budget, np.random.default_rng(0))


def _pieces(example: Example, length: int) -> Iterator[Example]:
    """Cuts after top-level calls. Each piece but the last is like a trace that was cut off."""
    actions = example["actions"]
    returned = (actions[:, 0] == POP) & (np.cumsum(depth_changes(actions)) == 0)
    cuts = np.flatnonzero(returned)[_CALLS_PER_PIECE - 1 : -_CALLS_PER_PIECE : _CALLS_PER_PIECE] + 1
    done, first = np.append(0, np.cumsum(actions[:, 0] == OP)), 0
    for cut in [*cuts.tolist(), len(actions)]:
        if done[cut] - done[first] >= length or cut == len(actions):
            observations = example["observations"][done[first] : done[cut] + 1]
            yield {**example, "actions": actions[first:cut], "observations": observations}
            first = cut
