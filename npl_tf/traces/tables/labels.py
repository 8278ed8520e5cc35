"""Call trees as columns of labels, one for each depth, and back.

    op      call_1   call_2
    stand   O                  no call
    walk    B-FETCH  B-GO      FETCH begins, and GO within it
    walk    I-FETCH  I-GO
    grab    I-FETCH
    grab    B-FETCH            a second FETCH

Without the B- and I-, a call lasts until its name or its instance changes. A case with a `?`
among its labels is partly annotated: its calls are marks.
"""

import contextlib
import json
import re
import warnings
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from npl_tf.errors import InputError
from npl_tf.traces.limits import MAX_DEPTH
from npl_tf.traces.tables.columns import Columns
from npl_tf.traces.tables.lifecycle import Step, either
from npl_tf.traces.tables.table import Table, map_distinct, rows_where
from npl_tf.traces.trace import OP, POP, PUSH, RETURN, Action, Value, call, plain_number

OUTSIDE, OPEN = "O", "?"


class _Label(NamedTuple):
    tag: str  # "B", "I", "O", "?", or "" for a plain name
    call: Action


class Labels:
    """A log's columns of labels."""

    def __init__(self, table: Table, columns: Columns) -> None:
        self._table, self._columns = table, columns.calls
        if len(columns.calls) >= MAX_DEPTH:
            raise table.error(0, f"calls nest deeper than {MAX_DEPTH:,}, the limit")
        instances = [map_distinct(str, table.text(name)) for name in columns.instances]
        self._instances: list[list[str] | None] = [*instances, *[None] * len(columns.calls)]
        labels = (self._read(depth, name) for depth, name in enumerate(columns.calls))
        self._labels = list(zip(*labels, strict=True))  # for each row, by depth

    def _read(self, depth: int, column: str) -> list[_Label | None]:
        cells = self._table.text(column)
        is_tagged = pc.match_substring_regex(cells, r"(?s)^[BI]-.")
        is_empty = pc.is_in(cells, pa.array(["", OUTSIDE, OPEN]))
        for row in rows_where(pc.invert(pc.or_(is_tagged, is_empty))):
            if pc.any(is_tagged).as_py():
                raise self._table.error(
                    row,
                    f"{cells[row].as_py()!r:.60} in {column!r} has no tag, but other labels do; "
                    "put B- before a call's first label, and I- before the rest",
                )
            if self._instances[depth] is None:
                warnings.warn(
                    f"{self._table.name}: the labels in {column!r} cannot tell two calls of one "
                    "program in a row from one call, so they are read as one; to part them, use "
                    "B- and I- tags, or --instance",
                    stacklevel=2,
                )
            break
        return map_distinct(_read_label, cells)

    def tree(self, steps: Sequence[Step], operations: Sequence[Action]) -> list[Action] | None:
        """The operations within their calls, or None if no row of theirs has a label."""
        actions: list[Action] = []
        running: list[tuple[str, str]] = []  # each call's name and instance
        begun: list[set[tuple[str, str]]] = [set()]  # within the top level and each running call
        is_labelled = False
        for (_, row, last), operation in zip(steps, operations, strict=True):
            if row != last:
                self._require_same(row, last)
            labels = either(self._labels, row, last)
            is_labelled = is_labelled or any(labels)
            before, depth = running.copy(), 0
            for level, label in enumerate(labels):
                if label is None or label.tag in (OUTSIDE, OPEN):
                    continue
                instances = self._instances[level]
                key = (label.call.name, (instances[row] or instances[last]) if instances else "")
                if level > depth:
                    cause = f"is in no call of {self._columns[depth]!r}; give the outermost first"
                    raise self._error(row, level, label, cause)
                depth += 1
                if label.tag != "B" and running[level : level + 1] == [key]:
                    continue
                continues = key in begun[level] or before[level : level + 1] == [key]
                if label.tag == "I" or (key[1] and continues):
                    remedy = "another instance" if key[1] else "B-"
                    cause = f"has ended or never began; calls cannot overlap, so give it {remedy}"
                    raise self._error(row, level, label, f"{cause} if it is a new call")
                actions += [RETURN] * (len(running) - level) + [label.call]
                running[level:], begun[level + 1 :] = [key], [set()]
                begun[level].add(key)
            actions += [RETURN] * (len(running) - depth) + [operation]
            del running[depth:]
        return actions + [RETURN] * len(running) if is_labelled else None

    def is_partial(self, steps: Sequence[Step]) -> bool:
        rows = (self._labels[row] for _, *rows in steps for row in rows)
        return any(label and label.tag == OPEN for labels in rows for label in labels)

    def _require_same(self, row: int, last: int) -> None:
        """An operation's start and its completion may both have labels."""
        for one, other in zip(self._labels[row], self._labels[last], strict=True):
            if one and other and one.call.name != other.call.name:
                cause = f"this label differs from that of its start, at {self._table.place(row)}"
                raise self._table.error(last, cause)

    def _error(self, row: int, level: int, label: _Label, cause: str) -> InputError:
        name, column = label.call.name, self._columns[level]
        return self._table.error(row, f"the call {name!r:.60} in {column!r} {cause}")


def _read_label(cell: str) -> _Label | None:
    if cell in ("", OUTSIDE, OPEN):
        return _Label(cell, call("")) if cell else None
    if len(cell) > 2 and cell.startswith(("B-", "I-")):
        return _Label(cell[0], _read_call(cell[2:].lstrip()))
    return _Label("", call(cell))


def _read_call(text: str) -> Action:
    """A name, and then perhaps its arguments in JSON: `GO_TO ["door", 2]`."""
    for match in re.finditer(r" \[", text if text.endswith("]") else ""):
        with contextlib.suppress(ValueError, RecursionError):
            args = json.loads(text[match.start() :])
            json.dumps(args, allow_nan=False)
            if all(isinstance(value, Value) for value in args):
                return call(text[: match.start()], *map(plain_number, args))
    return call(text)


def _spell(name: str, args: Sequence[Value] = ()) -> str:
    if not args and _read_call(name.rstrip()) == call(name):
        return name
    return f"{name} {json.dumps(args, ensure_ascii=False)}"


def labels_of(tree: Sequence[Action]) -> Iterator[list[tuple[str, str, int]]]:
    """The calls around each operation: each one's label, its label on any later row, and its
    number among the tree's calls."""
    running: list[tuple[str, str, int]] = []
    count = 0
    for action in tree:
        if action.kind == PUSH:
            running.append(
                (f"B-{_spell(action.name, action.args)}", f"I-{_spell(action.name)}", count)
            )
            count += 1
        elif action.kind == POP:
            del running[-1:]
        elif action.kind == OP:
            yield running.copy()
            running = [(later, later, number) for _, later, number in running]
