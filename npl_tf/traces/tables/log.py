"""A log as traces, and with the traces' calls as new columns."""

import dataclasses
import itertools
import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npl_tf.errors import InputError
from npl_tf.files.lines import ending
from npl_tf.traces.formats import PARQUET, XES, require_writable
from npl_tf.traces.marks import calls_of
from npl_tf.traces.tables.authors import Authors
from npl_tf.traces.tables.columns import Columns
from npl_tf.traces.tables.delimited import read_delimited
from npl_tf.traces.tables.labels import Labels
from npl_tf.traces.tables.lifecycle import Lifecycle, Step, either
from npl_tf.traces.tables.table import (
    Table,
    distinct,
    from_frame,
    map_distinct,
    read_parquet,
    rows_where,
)
from npl_tf.traces.tables.times import read_times
from npl_tf.traces.tables.values import read_values
from npl_tf.traces.tables.writing import CallColumns, write_table
from npl_tf.traces.tables.xes import read_xes
from npl_tf.traces.trace import OP, POP, RETURN, Action, Observation, Trace, places

_logger = logging.getLogger(__name__)


class Log:
    """An event log. Iterating gives a trace for each case, in the order of their first rows.

    >>> log = Log({"order": ["a", "b", "a"], "activity": ["pick", "pay", "ship"]}, case="order")
    >>> [(trace.extras["id"], *map(str, trace.operations)) for trace in log]
    [('a', 'pick', 'ship'), ('b', 'pay')]

    Args:
        source: A CSV, TSV, Parquet or XES file, or a data frame that Arrow can take.
        remembered: The `settings` of the log that a model was trained on, for what is not given.
        **options: The attributes of `Columns`.

    Attributes:
        columns: How the columns were read.
        settings: The same as plain JSON, to read another log like this one.
    """

    def __init__(
        self, source: Any, *, remembered: Mapping[str, Any] | None = None, **options: Any
    ) -> None:
        given, remembered = Columns(**options), remembered or {}
        self._table = table = _read_table(source, given, remembered)
        if not len(rows := table.filled_rows()):
            raise InputError(f"{table.name}: the log has no events{_below(table)}")
        try:
            self.columns = columns = given.found_in(table.cells.column_names, remembered)
        except InputError as error:
            raise InputError(f"{table.name}{table.header}: {error}") from None
        assert columns.op
        names = self._required(columns.op, rows)
        self._sort(rows)
        self._lifecycle = Lifecycle(table, columns.lifecycle, names) if columns.lifecycle else None
        names = self._lifecycle.names if self._lifecycle else names
        self._operations = map_distinct(lambda name: Action(OP, name), names)
        self._args = self._values(columns.args, lists=False)
        self._obs = self._values(columns.obs, lists=True)
        # A field keeps the name that it was asked for by, however this log spells its column.
        self._fields = fields = [name for name in given.over(remembered).obs if name]
        self._labels = Labels(table, columns) if columns.calls else None
        self._authors = Authors(table, columns.calls[0] if columns.calls else "")
        self.settings = dataclasses.replace(self.columns, obs=fields).settings()
        counts = f"{len(rows):,} events in {len(self._ids):,} case(s){_below(table)}"
        _logger.info("%s: %s; %s", table.name, counts, self.columns)

    def _values(self, columns: Sequence[str], *, lists: bool) -> list[tuple]:
        """Each row's values in these columns."""
        values = (read_values(self._table, c, self.columns.decimal, lists=lists) for c in columns)
        return list(zip(*values, strict=True))

    def _required(self, column: str, rows: np.ndarray) -> pa.Array:
        cells = self._table.text(column)
        for index in rows_where(pc.equal(cells.take(rows), "")):
            raise self._table.error(rows[index], f"{column!r} is empty; fill it or delete the row")
        columns = self._table.cells.column_names
        for row in rows_where(pc.equal(cells, column.strip())) if len(columns) > 1 else ():
            if list(self._table.cells.slice(row, 1).to_pylist()[0].values()) == columns:
                raise self._table.error(row, "the header is repeated; delete this row")
        return cells

    def _sort(self, rows: np.ndarray) -> None:
        """Lists the rows case by case, in order of time."""
        self._ids, cases = [""], np.zeros(len(rows), np.int32)
        if self.columns.case:
            self._ids, cases = distinct(self._required(self.columns.case, rows).take(rows))
        self._times = None
        if self.columns.time:
            order, times, dates = read_times(self._table, self.columns, rows, cases)
            self.columns = dataclasses.replace(self.columns, dates=dates)
            self._times = np.empty(len(self._table.cells), object)
            self._times[rows] = times.to_numpy(zero_copy_only=False)
        else:
            order = np.argsort(cases, kind="stable")
        self._rows, self._ends = rows[order], np.cumsum(np.bincount(cases)).tolist()

    def _cases(self) -> Iterator[list[Step]]:
        for start, end in itertools.pairwise([0, *self._ends]):
            rows = self._rows[start:end].tolist()
            if not self._lifecycle:
                yield [(OP, row, row) for row in rows]
            elif self.columns.nested:
                yield self._lifecycle.nested(rows)
            else:
                yield self._lifecycle.joined(rows)

    def __iter__(self) -> Iterator[Trace]:
        return map(self._trace, self._ids, self._cases(), strict=True)

    def _trace(self, name: str, steps: list[Step]) -> Trace:
        source = f"{self._table.name}, {self._table.place(steps[0][1])}"
        operations = [step for step in steps if step[0] == OP]
        tree = None
        if self._labels:
            tree = self._labels.tree(operations, list(map(self._action, operations)))
        if tree is not None:  # labels outrank nesting, so that a parse can be corrected
            steps = operations
        actions = list(map(self._action, steps)) if tree is None else tree
        trace = Trace(
            [*actions, RETURN],
            self._observations(operations),
            annotated=tree is not None or self.columns.nested,
            extras={"id": name} if name else {},
            source=source,
        )
        if self._times is not None:
            keys = range(len(steps)) if len(steps) == len(operations) else places(actions)
            times = self._times[[row for _, row, _ in steps]]
            trace.step_extras = {key: {"time": t} for key, t in zip(keys, times, strict=True)}
        if tree is None or not self._labels:
            return trace
        if self._labels.is_partial(operations):
            return dataclasses.replace(trace.flat(), marks=calls_of(tree))
        return self._authors.credited(trace, operations)

    def _action(self, step: Step) -> Action:
        kind, first, last = step
        if kind == OP and not self._args:
            return self._operations[first]
        if kind == POP:
            return RETURN
        args = either(self._args, first, last) if self._args else ()
        return Action(kind, self._operations[first].name, args)

    def _observations(self, operations: list[Step]) -> list[Observation]:
        """No row says what is seen at one end of the trace, so every field is absent there."""
        if not self._obs:
            return [{} for _ in range(len(operations) + 1)]
        is_after = self.columns.obs_seen == "after"
        pairs = [(last, first) if is_after else (first, last) for _, first, last in operations]
        seen = [dict(zip(self._fields, either(self._obs, *pair), strict=True)) for pair in pairs]
        return [{}, *seen] if is_after else [*seen, {}]

    def labelled(self, traces: Iterable[Trace]) -> pa.Table:
        """Every row and cell, and new columns with the calls of `traces` and their confidence.

        Args:
            traces: This log's traces in order, as `annotate` gives them back.
        """
        added = CallColumns(self._table)
        for steps, trace in itertools.zip_longest(self._cases(), traces):
            operations = [step for step in steps or () if step[0] == OP]
            if trace is None or trace.operations != list(map(self._action, operations)):
                raise InputError(f"these are not the traces of {self._table.name}, in its order")
            added.fill(operations, trace)
        return added.table()

    def write(self, path: str | Path, traces: Iterable[Trace] | None = None) -> None:
        """Writes CSV, TSV or Parquet, whole or not at all. With `traces`, it is `labelled`."""
        require_writable(path)
        cells = self._table.cells if traces is None else self.labelled(traces)
        write_table(Path(path), cells, self._table, self.columns.decimal)


def _read_table(source: Any, given: Columns, remembered: Mapping[str, Any]) -> Table:
    if not isinstance(source, str | os.PathLike):
        return from_frame(source)
    path = Path(source)
    if ending(path) == XES:
        return read_xes(path, given.encoding)  # it declares its own
    if ending(path) == PARQUET:
        return read_parquet(path)
    return read_delimited(path, given.over(remembered))


def _below(table: Table) -> str:
    return f" below the header in row {len(table.title) + 1}" * bool(table.title)
