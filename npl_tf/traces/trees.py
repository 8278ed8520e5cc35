"""Builds call trees from the stretches of operations that their calls cover."""

import collections
from collections.abc import Iterable, Sequence

from npl_tf.traces.marks import calls_of, find_marks
from npl_tf.traces.trace import RETURN, Action, Mark, Trace


def build_tree(trace: Trace, calls: Iterable[Mark]) -> list[Action]:
    """The calls nest. Of two with the same operations, the first is the caller."""
    waiting = sorted(calls, key=lambda one: (one.start, -one.end))[::-1]
    actions, ends = [], list[int]()
    for position, action in enumerate([*trace.operations, None]):
        while ends and ends[-1] == position and (action or trace.finished):
            actions.append(RETURN)
            ends.pop()
        while waiting and waiting[-1].start == position:
            call, _, end = waiting.pop()
            actions += [call, RETURN] if end == position else [call]
            ends += [end] * (end > position)
        actions += [action] if action else [RETURN] * trace.finished
    return actions


def with_marks(tree: list[Action], trace: Trace, marks: Sequence[Mark]) -> list[Action]:
    """A tree of the trace with the marked calls, in place of those that cross or replace them."""
    calls = calls_of(tree) if marks else []
    missing = [m for m, index in zip(marks, find_marks(calls, marks), strict=True) if index is None]
    if not missing:
        return tree
    kept = [one for one in calls if one in marks or not any(_clash(one, m) for m in missing)]
    for mark in missing:  # the same call with one wrong end is a guess at it, and no recursion
        near = (
            c for c in kept if c.call == mark.call and (c.start == mark.start or c.end == mark.end)
        )
        guesses = [one for one in near if one not in marks]
        if guesses:
            kept.remove(min(guesses, key=lambda c: abs(c.end - c.start - mark.end + mark.start)))
    return build_tree(trace, [*kept, *missing])


def spread_marks(traces: Sequence[Trace]) -> list[list[Mark]]:
    """Each trace's marks, and a guess at more: wherever a marked call's operations come again."""
    spellings: dict[str, dict[tuple[str, ...], Action]] = collections.defaultdict(dict)
    for trace in traces:
        names = [action.name for action in trace.operations] if trace.marks else []
        for call, start, end in (mark for mark in trace.marks if not mark.call.args):
            spellings[names[start]].setdefault(tuple(names[start:end]), call)
    if not spellings:
        return [trace.marks for trace in traces]
    found = []
    for trace in traces:
        names, marks = [action.name for action in trace.operations], list(trace.marks)
        running: list[Mark] = []
        for start, name in enumerate(names):
            running = [mark for mark in running if mark.end > start]
            for spelling in sorted(spellings.get(name, ()), key=len, reverse=True):
                mark = Mark(spellings[name][spelling], start, start + len(spelling))
                others = (*running, *trace.marks)
                inside = any(
                    one.call == mark.call and one.start <= start < one.end for one in others
                )
                fits = tuple(names[start : mark.end]) == spelling
                if fits and not inside and not any(_clash(mark, other) for other in others):
                    running.append(mark)
                    marks.append(mark)
        found.append(sorted(marks, key=lambda mark: (mark.start, -mark.end)))
    return found


def _clash(one: Mark, other: Mark) -> bool:
    first, second = sorted((one[1:], other[1:]))
    return first == second or first[0] < second[0] < first[1] < second[1]
