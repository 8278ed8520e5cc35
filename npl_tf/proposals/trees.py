"""Builds a call tree from the stretches of operations that its calls cover."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from npl_tf.traces.trace import RETURN, Action, Trace


class Stretch(NamedTuple):
    """A call from operation `start` up to, but not including, `end`."""

    start: int
    end: int
    call: Action


def tree_of(trace: Trace, stretches: Iterable[Stretch]) -> list[Action]:
    """The stretches nest. Of two with the same operations, the first is the caller."""
    waiting = sorted(stretches, key=lambda one: (one.start, -one.end))[::-1]
    actions, ends = [], list[int]()
    for position, action in enumerate([*trace.operations, None]):
        while ends and ends[-1] == position and (action or trace.finished):
            actions.append(RETURN)
            ends.pop()
        while waiting and waiting[-1].start == position:
            _, end, call = waiting.pop()
            actions += [call, RETURN] if end == position else [call]
            ends += [end] * (end > position)
        actions += [action] if action else [RETURN] * trace.finished
    return actions


def new_name(operations: Sequence[str], taken: set[str]) -> str:
    """Names a program after its first and last operation, and adds the name to `taken`."""
    first, last = operations[0], operations[-1]
    stem = f"{first}_to_{last}" if first != last else f"{first}_block"
    name = next(
        n for n in (stem, *(f"{stem}_{i + 2}" for i in range(len(taken)))) if n not in taken
    )
    taken.add(name)
    return name
