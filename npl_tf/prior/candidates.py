"""From the lattice's expected arcs to calls: each one's probability, and the best set of them."""

import collections
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from npl_tf.prior.positions import Positions, hashed
from npl_tf.prior.stacks import FIRST_OPERATION, NOTHING, OPERATION, RETURN, StackGraph
from npl_tf.traces.spans import Span

UNCALIBRATED = np.eye(7)[0]  # the weights of `evidence` that leave the lattice's chances alone

_UNLIKELY = 0.01
_LOG_LENGTHS = np.arange(0, 14, 0.1)
_NEARBY = 256  # operations on either side of a call, in which its repeats are counted


class Candidates(NamedTuple):
    """Possible calls. Each field is `[call]`, and positions count through all the traces."""

    programs: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    depths: np.ndarray
    chances: np.ndarray

    @property
    def spans(self) -> list[Span]:
        return list(zip(*(column.tolist() for column in self[:3]), strict=True))


def arc_tallies(graph: StackGraph) -> np.ndarray:
    """Numbers the arcs by their stack, and by the four ways to begin and end a call."""
    _, last, action = graph.moves[graph.arc_moves].T
    begins, returns, size = last == NOTHING, action == RETURN, len(graph.stacks)
    ways = [begins & (action == OPERATION), begins, returns & (last == FIRST_OPERATION), returns]
    return np.select(ways, [way * size + graph.arc_stacks for way in range(4)], 4 * size)


def candidates(graph: StackGraph, tallies: np.ndarray, positions: Positions) -> Candidates:
    """Every call that is not very unlikely, from the expected counts of `arc_tallies`.

    A call that has opened ends at each later position with the chance that an open call of its
    stack ends there. That is exact for a program that calls nothing. For others it ignores what
    the call's start says about the calls inside it.
    """
    by_operation, by_call, at_once, later = np.split(tallies[:, :-1], 4, axis=1)
    opened = by_operation + by_call
    running = np.cumsum(opened - at_once - later, axis=0, dtype=float)
    running -= running[positions.firsts + positions.sizes - 1][positions.traces]  # rounding errors
    hazards = np.minimum(later / np.maximum(np.roll(running - by_operation, 1, axis=0), 1e-5), 1)
    hazards[positions.firsts + positions.sizes - 1] = 1
    starts, stacks = np.nonzero(opened > _UNLIKELY)
    ends, left = starts + 1, opened[starts, stacks]
    chances = at_once[ends, stacks] + by_call[starts, stacks] * hazards[ends, stacks]
    found = [(stacks[:0], starts[:0], ends[:0], chances[:0])]
    while len(starts):
        likely, left = chances > _UNLIKELY, left - chances
        found.append((stacks[likely], starts[likely], ends[likely], chances[likely]))
        goes_on = left > _UNLIKELY
        stacks, starts, ends, left = (part[goes_on] for part in (stacks, starts, ends + 1, left))
        chances = left * hazards[ends, stacks]
    stacks, starts, ends, chances = map(np.concatenate, zip(*found, strict=True))
    programs, depths = graph.programs[stacks], np.array(list(map(len, graph.stacks)))[stacks]
    _, one, same = np.unique(hashed(programs, starts, ends), return_index=True, return_inverse=True)
    totals = np.bincount(same, chances)
    depths = np.bincount(same, chances * depths) / totals
    return Candidates(programs[one], starts[one], ends[one], depths, np.minimum(totals, 1))


def durations(trees: Sequence[Sequence[Span]], num_programs: int) -> np.ndarray:
    """`[program, log length]`: a smoothed log-density of how many operations its calls take."""
    counts = np.zeros((num_programs, len(_LOG_LENGTHS)))
    programs, starts, ends = np.reshape([s for tree in trees for s in tree], (-1, 3)).astype(int).T
    np.add.at(counts, (programs, _length_bins(ends - starts)), 1)
    kernel = np.exp(-0.5 * ((_LOG_LENGTHS[:, None] - _LOG_LENGTHS) / 0.3) ** 2)
    return np.log((counts @ kernel + 0.3) / (counts.sum(axis=1, keepdims=True) + 1))


def _length_bins(lengths: np.ndarray) -> np.ndarray:
    return np.searchsorted(_LOG_LENGTHS[:-1], np.log(lengths))


def evidence(calls: Candidates, positions: Positions, durations: np.ndarray) -> np.ndarray:
    """`[call, 7]`: the lattice's log-odds, and what it cannot see: duration and repetition."""
    _, letters = np.unique(positions.operations, return_inverse=True)
    text, traces = "".join(map(chr, letters.tolist())), positions.traces[calls.starts]
    lows = np.maximum(calls.starts - _NEARBY, positions.firsts[traces])
    highs = np.minimum(calls.ends + _NEARBY, (positions.firsts + positions.sizes)[traces])
    places = zip(*(a.tolist() for a in (calls.starts, calls.ends, lows, highs)), strict=True)
    repeats = np.log([text.count(text[start:end], low, high) for start, end, low, high in places])
    chances, lengths = np.clip(calls.chances, 1e-4, 1 - 1e-4), calls.ends - calls.starts
    columns = (
        np.log(chances / (1 - chances)),
        np.ones(len(chances)),
        durations[calls.programs, _length_bins(lengths)],
        np.log(lengths),
        repeats > 0,
        repeats,
        np.minimum(repeats, 1.5) * np.minimum(np.log(lengths), 1.5),
    )
    return np.stack(columns, axis=1)


def choose(graph: StackGraph, calls: Candidates, least: float) -> list[int]:
    """The indices of calls that form trees, in the order of opening. The likeliest go in first.

    Taking those with a chance of at `least` half the F1 to expect gives the best expected F1.
    """
    nests = {(outer, stack[-1]) for stack in graph.stacks for outer in stack[:-1]}
    likely = np.flatnonzero(calls.chances >= least)
    likely = likely[np.argsort(-calls.chances[likely], kind="stable")]
    spans, chosen = Candidates(*(column[likely] for column in calls)).spans, []
    covering: dict[int, list[Span]] = collections.defaultdict(list)
    for index, (program, start, end) in zip(likely.tolist(), spans, strict=True):
        if all(
            (first <= start and end <= last and (other, program) in nests)
            or (start <= first and last <= end and (program, other) in nests)
            for other, first, last in {s for at in range(start, end) for s in covering[at]}
        ):
            chosen.append(index)
            for at in range(start, end):
                covering[at].append((program, start, end))
    order = np.lexsort((calls.depths[chosen], -calls.ends[chosen], calls.starts[chosen]))
    return np.array(chosen, int)[order].tolist()
