"""A generative model of calls, from counts: what a program does next, given the last operations.

The probability of an action, given the running program, the kind of its last action and the last
n operations, is `(count + strength * p) / (total + strength)`, where p is that for n - 1
operations. Each strength is the one that best predicts every annotated action from all the others,
so a regular log gets a sharp model and a noisy one a smooth model.
"""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from npl_tf.prior.positions import Positions, find, hashed
from npl_tf.prior.stacks import ANY_CALL, NOTHING, OPERATION, StackGraph

LONGEST_CONTEXT = 4
_STRENGTHS = 2.0 ** np.arange(-2, 8)
_USUAL_STRENGTH = 4.0
_NEGLIGIBLE = 0.01  # an expected count


class Scores(NamedTuple):
    events: np.ndarray  # float32 [position, event]
    moves: np.ndarray  # [move]


class Counts(NamedTuple):
    """How often events happen, at some positions, and moves in all."""

    positions: np.ndarray
    events: np.ndarray
    amounts: np.ndarray
    moves: np.ndarray

    @classmethod
    def of(cls, events: np.ndarray, moves: np.ndarray) -> Counts:
        """From the counts `[position, event]`."""
        where = np.nonzero(events > _NEGLIGIBLE)
        return cls(where[0], where[1], events[where], moves)


@dataclasses.dataclass
class Ngrams:
    """
    Attributes:
        keys, events, amounts: `[entry]`: how often an event happens in the context with that key.
        strengths: `[context length, event]`.
        move_scores: `[move]`: what knowing which call came last adds to the log-probability.
    """

    keys: np.ndarray
    events: np.ndarray
    amounts: np.ndarray
    strengths: np.ndarray
    move_scores: np.ndarray

    @classmethod
    def fit(
        cls,
        graph: StackGraph,
        annotated: tuple[Positions, Counts],
        flat: tuple[Positions, Counts] | None = None,
    ) -> Ngrams:
        """Adds up the counts of annotated traces, and the expected ones of flat traces."""
        entries = [_entries(graph, *annotated, least=1)]
        if flat:  # a rare context would only give a flat trace its own first guess back
            entries.append(_entries(graph, *flat, least=3))
        keys, events, amounts = map(np.concatenate, zip(*entries, strict=True))
        _, first, index = np.unique(hashed(keys, events), return_index=True, return_inverse=True)
        model = cls(
            keys[first],
            events[first].astype(np.int32),
            np.bincount(index, amounts).astype(np.float32),
            np.zeros((LONGEST_CONTEXT + 1, len(graph.events)), np.float32),
            _move_scores(graph, annotated[1].moves + (flat[1].moves if flat else 0)),
        )
        model._choose_strengths(graph, *annotated)
        return model

    def scores(self, graph: StackGraph, positions: Positions) -> Scores:
        """Log-probabilities."""
        levels = self._levels(graph, positions)
        rows, counts, totals = next(levels)
        chances = _base(graph, counts, totals)
        for strength, (finer, counts, totals) in zip(self.strengths, levels, strict=True):
            coarser = np.empty(len(counts), int)
            coarser[finer] = rows
            rows, chances = finer, (counts + strength * chances[coarser]) / (totals + strength)
        events = np.log(np.maximum(chances, np.finfo(np.float32).tiny))[rows]
        events[~positions.known] = 0
        return Scores(events, self.move_scores)

    def _choose_strengths(self, graph: StackGraph, positions: Positions, seen: Counts) -> None:
        """Leaves one out. A call's start, and what follows a call or an operation, each get one."""
        kinds = np.select(
            [graph.events[:, 1] == NOTHING, graph.events[:, 1] == ANY_CALL], [0, 1], 2
        )
        others = [
            [np.maximum(table[rows[seen.positions], seen.events] - 1, 0) for table in tables]
            for rows, *tables in self._levels(graph, positions)
        ]
        chances = _base(graph, others[0][0], others[0][1], seen.events)
        for strength, (counts, totals) in zip(self.strengths, others[1:], strict=True):
            tried = (counts + _STRENGTHS[:, None] * chances) / (totals + _STRENGTHS[:, None])
            fits = np.array([np.bincount(kinds[seen.events], row, 3) for row in np.log(tried)])
            best = np.argmax(fits - 0.1 * np.log(_STRENGTHS[:, None] / _USUAL_STRENGTH) ** 2, 0)
            strength[:] = _STRENGTHS[best[kinds]]
            chances = tried[best[kinds[seen.events]], np.arange(len(chances))]

    def _levels(self, graph: StackGraph, positions: Positions) -> Iterator[tuple[np.ndarray, ...]]:
        """For each length of context: each position's row, and counts and totals `[row, event]`.

        Before those comes the level that only says which operations a program performs.
        """
        performs, alike = graph.events[:, 2] == OPERATION, _alike(graph.events[:, :2])
        for length, (contexts, joint) in enumerate(_contexts(positions)):
            keys, first, rows = np.unique(joint, return_index=True, return_inverse=True)
            distinct, index = np.unique(contexts[first], return_inverse=True)
            these, anything = self._table(keys), self._table(distinct)
            if not length:
                own = _alike(graph.events[:, :1]) * performs[:, None]
                anywhere = (these.sum(1, keepdims=True) + 1) / (anything @ performs + 2)
                yield rows, these @ own + 3 * anywhere, (anything @ own + 3)[index]
            yield rows, np.where(performs, these, anything[index]), (anything @ alike)[index]

    def _table(self, keys: np.ndarray) -> np.ndarray:
        table = np.zeros((len(keys) + 1, self.strengths.shape[1]), np.float32)
        table[find(keys, self.keys), self.events] = self.amounts
        return table[:-1]


def _contexts(positions: Positions) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Keys of the last 0, 1, ... operations, without and with each position's own."""
    contexts = np.zeros(len(positions), np.int64)
    for length in range(LONGEST_CONTEXT + 1):
        yield contexts, hashed(1, contexts, positions.operations)
        contexts = hashed(2, contexts, positions.shifted(positions.operations, -1 - length))


def _entries(
    graph: StackGraph, positions: Positions, counts: Counts, least: int
) -> tuple[np.ndarray, ...]:
    """Keys, events and amounts, for the contexts that come up at `least` so often."""
    found, performs = [], graph.events[counts.events, 2] == OPERATION
    for contexts, joint in _contexts(positions):
        _, index, sizes = np.unique(contexts, return_inverse=True, return_counts=True)
        used = ((sizes[index] >= least) & positions.known)[counts.positions]
        for keys, kept in ((contexts, used), (joint, used & performs)):
            found.append((keys[counts.positions[kept]], counts.events[kept], counts.amounts[kept]))
    return tuple(map(np.concatenate, zip(*found, strict=True)))


def _alike(rows: np.ndarray) -> np.ndarray:
    return np.all(rows[:, None] == rows, axis=2).astype(np.float32)


def _base(
    graph: StackGraph, counts: np.ndarray, totals: np.ndarray, events: np.ndarray | None = None
) -> np.ndarray:
    """All next actions are equally likely, and an operation is one of the program's usual ones."""
    wanted = slice(None) if events is None else events
    share = np.where(graph.events[wanted, 2] == OPERATION, np.maximum(counts, 0.01) / totals, 1)
    return (share / _alike(graph.events[:, :2]).sum(axis=0)[wanted]).astype(np.float32)


def _move_scores(graph: StackGraph, counts: np.ndarray) -> np.ndarray:
    events = np.bincount(graph.move_events, counts) + 0.5
    coarse = (events / (events @ _alike(graph.events[:, :2])))[graph.move_events]
    _, groups = np.unique(graph.moves[:, :2], axis=0, return_inverse=True)
    totals = np.bincount(groups, counts)[groups]

    def chances(strength: float, left_out: int = 0) -> np.ndarray:
        count, total = np.maximum(counts - left_out, 0), np.maximum(totals - left_out, 0)
        return (count + strength * coarse) / (total + strength)

    best = max(_STRENGTHS[_STRENGTHS >= 1], key=lambda one: counts @ np.log(chances(one, 1)))
    return np.log(chances(best) / coarse)
