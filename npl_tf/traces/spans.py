"""Calls as spans of operations, and how well two sets of them agree.

In `a [P b c] d`, the call of P has the span `(P, 1, 3)`. A call without operations has none.
"""

import collections
import dataclasses
import math
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from npl_tf.traces.trace import OP, POP, PUSH, Trace

Span = tuple[Any, int, int]  # the program, its first operation, and the one after its last


def call_extents(actions: Iterable[Sequence[Any]]) -> list[Span]:
    """Every call, empty or left open too, in the order of opening. Takes `Action`s or rows."""
    calls: list[list[Any]] = []
    stack, done = [], 0
    for kind, name, *_ in actions:
        if kind == OP:
            done += 1
        elif kind == PUSH:
            calls.append([name, done, None])
            stack.append(calls[-1])
        elif kind == POP and stack:
            stack.pop()[2] = done
    return [(name, start, done if end is None else end) for name, start, end in calls]


def spans_of(actions: Iterable[Sequence[Any]]) -> list[Span]:
    return [span for span in call_extents(actions) if span[1] < span[2]]


@dataclasses.dataclass
class SpanCounts:
    """Counts of the calls that were `[right, parsed, annotated]`, by trace and by program."""

    traces: list[tuple[int, int, int]] = dataclasses.field(default_factory=list)
    programs: dict[Hashable, list[int]] = dataclasses.field(default_factory=dict)

    def add(self, parsed: Sequence[Span], annotated: Sequence[Span]) -> None:
        right = list((collections.Counter(parsed) & collections.Counter(annotated)).elements())
        self.traces.append((len(right), len(parsed), len(annotated)))
        for column, spans in enumerate((right, parsed, annotated)):
            for program, _, _ in spans:
                self.programs.setdefault(program, [0, 0, 0])[column] += 1

    @property
    def f1(self) -> float | None:
        """None if neither side has a call."""
        right, parsed, annotated = np.reshape(self.traces, (-1, 3)).sum(axis=0).tolist()
        return 2 * right / (parsed + annotated) if parsed + annotated else None

    @property
    def margin(self) -> float:
        """Two standard errors of `f1`, over traces or over calls, whichever gives more.

        The second is Agresti and Coull's, which stays above 0 when a few calls are all right.
        """
        right, parsed, annotated = np.reshape(self.traces, (-1, 3)).T
        sizes, count = (parsed + annotated) / 2, len(right)
        squares = np.sum((right - (self.f1 or 0) * sizes) ** 2) * count / max(count - 1, 1)
        share = (right.sum() + 2) / (sizes.sum() + 4)
        by_calls = share * (1 - share) / (sizes.sum() + 4)
        return 2 * float(max(squares / max(sizes.sum(), 1) ** 2, by_calls)) ** 0.5

    def by_program(self) -> dict[Any, dict[str, float | None]]:
        """Precision is None for a program that was never parsed, and recall for one never seen."""
        return {
            program: {
                "precision": right / parsed if parsed else None,
                "recall": right / annotated if annotated else None,
                "calls": annotated,
            }
            for program, (right, parsed, annotated) in sorted(self.programs.items())
        }


def with_calls[T](
    operations: Sequence[T], spans: Sequence[Span], returning: T, finished: bool
) -> list[T]:
    """The actions of a tree, from spans that hold their call's action, in the order of opening.

    Unless the trace is `finished`, the calls around its last operation stay open.
    """
    actions: list[T] = []
    ends, done = [len(operations)], 0
    for call, start, end in [*spans, (None, len(operations), 0)]:
        while ends and ends[-1] <= start and (finished or ends[-1] < len(operations)):
            actions += [*operations[done : ends[-1]], returning]
            done = ends.pop()
        actions += operations[done:start]
        if call is not None:
            actions.append(call)
            ends.append(end)
        done = start
    return actions


def doubt(trace: Trace) -> float | None:
    """Of a trace from `annotate`: the errors to expect for each step that one would annotate.

    Each unknown name counts as an error. None if the trace has kept a person's tree.
    """
    extras = trace.extras
    if "error" in extras:
        return math.inf
    if "expected_errors" not in extras and extras["confidence"] == 1:
        return None
    errors = extras.get("expected_errors", 1 - extras["confidence"])
    return (errors + len(extras.get("unknown", ()))) / (len(trace.operations) + 1)
