"""Partial annotation: calls that a person has marked in a trace whose other calls are open.

In `a [P b c] d`, P's mark is `Mark(call("P"), 1, 3)`. It says nothing of calls within it or
around it. A trace lists its marks in the order in which they open.
"""

from collections.abc import Iterable, Sequence

from npl_tf.errors import InputError
from npl_tf.traces.trace import OP, POP, PUSH, Action, Mark


def calls_of(tree: Iterable[Action]) -> list[Mark]:
    """Every call, in the order of opening. One that never returns lasts to the end."""
    calls: list[Mark] = []
    running: list[int] = []
    position = 0

    def close() -> None:
        index = running.pop()
        calls[index] = calls[index]._replace(end=position)

    for action in tree:
        position += action.kind == OP
        if action.kind == PUSH:
            running.append(len(calls))
            calls.append(Mark(action, position, position))
        elif action.kind == POP and running:
            close()
    while running:
        close()
    return calls


def find_marks(calls: Sequence[Mark], marks: Sequence[Mark]) -> list[int | None]:
    """For each mark, its index among `calls_of` a tree, or None if the tree lacks it."""
    indices: dict[Mark, list[int]] = {}
    for index, one in enumerate(calls):
        indices.setdefault(one, []).append(index)
    found, last = list[int | None](), -1
    for mark in marks:
        match = next((index for index in indices.get(mark, ()) if index > last), None)
        last = last if match is None else match
        found.append(match)
    return found


def keeps_marks(tree: Iterable[Action], marks: Sequence[Mark]) -> bool:
    """Whether the tree has each marked call, with its arguments, over just those operations."""
    return not marks or None not in find_marks(calls_of(tree), marks)


def nested(marks: Iterable[Mark], num_operations: int) -> list[Mark]:
    """The marks in the order of opening. Raises `InputError` unless one tree can hold them all."""
    ordered, ends = sorted(marks, key=lambda mark: (mark.start, -mark.end)), [num_operations]
    for action, start, end in ordered:
        what = f"the mark of {action.name!r:.60} from {start} to {end}"
        if not 0 <= start < end <= num_operations:
            raise InputError(f"{what} needs 0 <= start < end <= {num_operations}")
        while ends[-1] <= start:
            ends.pop()
        if end > ends[-1]:
            raise InputError(f"{what} outlasts the mark around it; calls cannot overlap")
        ends.append(end)
    return ordered
