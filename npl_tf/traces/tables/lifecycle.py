"""Joins the start and the completion of an activity into one operation, or into a call."""

import collections
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from npl_tf.traces.limits import MAX_DEPTH
from npl_tf.traces.tables.table import Table, map_distinct
from npl_tf.traces.trace import OP, POP, PUSH

# An action's kind, and the rows at which it begins and ends.
Step = tuple[int, int, int]

_INSTANCE = "concept:instance"  # in XES, tells apart two runs of one activity


def either(rows: Sequence[tuple], row: int, other: int) -> tuple:
    """One row's values. Where it has none, the other row of its activity may."""
    if row == other:
        return rows[row]
    return tuple(b if a is None else a for a, b in zip(rows[row], rows[other], strict=True))


class Lifecycle:
    """Reads a column that says "start" or "complete". An empty cell counts as "complete".

    Attributes:
        names: Each row's operation. Any other transition is one of its own, as in "pay+suspend".
    """

    def __init__(self, table: Table, column: str, names: pa.Array) -> None:
        phases = pc.utf8_lower(table.text(column))
        is_usual = pc.is_in(phases, pa.array(["start", "complete", ""]))
        self.names = pc.if_else(is_usual, names, pc.binary_join_element_wise(names, phases, "+"))
        self._table = table
        self._starts = map_distinct("start".__eq__, phases)
        keys = self.names
        if table.cells.column_names.count(_INSTANCE) == 1:
            keys = pc.binary_join_element_wise(keys, table.text(_INSTANCE), "\n")
        self._activities = map_distinct(str, keys)

    def joined(self, rows: Sequence[int]) -> list[Step]:
        """Operations in the order of their starts. A row without its other half is one too."""
        steps: list[Step] = []
        running: dict[str, Any] = collections.defaultdict(collections.deque)
        for row in rows:
            started = running[self._activities[row]]
            if started and not self._starts[row]:
                index = started.popleft()
                steps[index] = (OP, steps[index][1], row)
                continue
            if self._starts[row]:
                started.append(len(steps))
            steps.append((OP, row, row))
        return steps

    def nested(self, rows: Sequence[int]) -> list[Step]:
        """An activity that encloses others is a call."""
        steps: list[Step] = []
        running: list[int] = []  # their starts
        counts: collections.Counter[str] = collections.Counter()
        for row in rows:
            activity = self._activities[row]
            if self._starts[row]:
                running.append(row)
                counts[activity] += 1
                steps.append((PUSH, row, row))
                if len(running) >= MAX_DEPTH:
                    raise self._table.error(row, f"calls nest deeper than {MAX_DEPTH:,}, the limit")
            elif not counts[activity]:
                steps.append((OP, row, row))
            elif self._activities[start := running.pop()] != activity:
                raise self._table.error(
                    row,
                    f"{self._name(row)} completes while {self._name(start)}, which began within "
                    f"it at {self._table.place(start)}, still runs; calls cannot overlap, so "
                    "correct that or leave out --nested",
                )
            else:
                counts[activity] -= 1
                if steps[-1] == (PUSH, start, start):
                    steps[-1] = (OP, start, row)
                else:
                    steps.append((POP, row, row))
        if running:
            cause = "never completes, so --nested cannot tell what it encloses"
            raise self._table.error(running[-1], f"{self._name(running[-1])} {cause}")
        return steps

    def _name(self, row: int) -> str:
        return f"{self.names[row].as_py()!r:.60}"
