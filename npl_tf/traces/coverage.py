"""Chooses a few short traces that between them show most of what a log does."""

import collections
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from npl_tf.traces.authorship import is_person_labelled
from npl_tf.traces.trace import Action, Trace

_MOST_VALUES = 12  # an argument with more different texts is data, and tells no operations apart
_OVERHEAD = 1.0  # of annotating any trace, in lengths of the median one
_ENOUGH = 0.995


class Suggestion(NamedTuple):
    """A trace to annotate, and the share of the log that it and all before it cover."""

    number: int  # among the traces, counting from 0
    trace: Trace
    covered: float


def suggest(traces: Iterable[Trace], most: int = 5) -> list[Suggestion]:
    """The traces to annotate first. What a person has annotated counts as covered.

    A trace covers its operations, and each pair and triple of them in a row. Each of those counts
    by the number of traces that have it. This is greedy weighted set cover.
    """
    traces = list(traces)
    kinds = _kinds({action for trace in traces for action in trace.operations})
    patterns = [_patterns(trace, kinds) for trace in traces]
    counts = collections.Counter(pattern for some in patterns for pattern in some)
    total, candidates = counts.total(), {}
    lengths = sorted(len(trace.operations) for trace in traces)
    overhead = 1 + _OVERHEAD * lengths[len(lengths) // 2] if traces else 1
    for number, trace in enumerate(traces):
        if is_person_labelled(trace):
            _cover(counts, patterns[number])
        elif trace.operations:
            # A cut-off trace can only be annotated in part.
            candidates[number] = (len(trace.operations) + overhead) * (1 if trace.finished else 4)
    found: list[Suggestion] = []
    while candidates and len(found) < most and counts.total() > (1 - _ENOUGH) * total:
        gains = {n: sum(map(counts.__getitem__, patterns[n])) / c for n, c in candidates.items()}
        if not gains[best := max(gains, key=gains.__getitem__)]:
            break
        _cover(counts, patterns[best])
        found.append(Suggestion(best, traces[best], 1 - counts.total() / total))
    return found


def _cover(counts: collections.Counter[Hashable], patterns: Iterable[Hashable]) -> None:
    for pattern in patterns:
        del counts[pattern]


def _kinds(operations: set[Action]) -> dict[Action, int]:
    """Numbers the operations by their names, and by those arguments that are one of a few words."""
    words: dict[tuple[str, int], set[str]] = collections.defaultdict(set)
    for _, name, args in operations:
        for slot, value in enumerate(args):
            words[name, slot] |= {value} if isinstance(value, str) else set()
    numbers: dict[Hashable, int] = {}
    kinds = {}
    for action in operations:
        slots = ((value, words[action.name, slot]) for slot, value in enumerate(action.args))
        told = (value in some and len(some) <= _MOST_VALUES and value for value, some in slots)
        kinds[action] = numbers.setdefault((action.name, *told), len(numbers))
    return kinds


def _patterns(trace: Trace, kinds: dict[Action, int]) -> Sequence[Hashable]:
    steps = [trace.program, *map(kinds.__getitem__, trace.operations), *[None] * trace.finished]
    runs = (zip(*(steps[i:] for i in range(size)), strict=False) for size in (1, 2, 3))
    return tuple(set().union(*runs))
