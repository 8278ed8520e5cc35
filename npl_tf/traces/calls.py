"""Summaries of call trees: where each call lies among the operations, and who calls whom."""

import collections
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from npl_tf.traces.trace import OP, POP, PUSH, Action, call

# (calling program, OP or PUSH, the name of what it performs or calls) -> how often
CallCounts = collections.Counter[tuple[str, int, str]]


class Span(NamedTuple):
    """An action that lasts from operation `start` up to, but not including, `end`."""

    action: Action
    level: int
    start: int
    end: int


def spans(program: str, actions: Iterable[Action]) -> list[Span]:
    """The span of each call and operation. Calls that never return last to the end."""
    found, stack, position = [], [(call(program), 0)], 0

    def close() -> None:
        action, start = stack.pop()
        found.append(Span(action, len(stack), start, position))

    for action in actions:
        if action.kind == POP:
            close()
        else:
            stack.append((action, position))
            if action.kind == OP:
                position += 1
                close()
    while stack:
        close()
    return found


def count_calls(runs: Iterable[tuple[str, Sequence[Action]]]) -> CallCounts:
    """Counts over runs, each given as its top-level program and its actions."""
    counts: CallCounts = collections.Counter()
    for program, actions in runs:
        stack = [program]
        for kind, name, _ in actions:
            if kind == POP:
                stack.pop()
                continue
            counts[stack[-1], kind, name] += 1
            if kind == PUSH:
                stack.append(name)
    return counts
