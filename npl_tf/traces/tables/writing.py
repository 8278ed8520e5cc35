"""Gives a log back with its calls as new columns. No column that it had is changed."""

import dataclasses
import itertools
import logging
import re
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from npl_tf.files.lines import ending
from npl_tf.files.writing import replacing
from npl_tf.traces.formats import PARQUET
from npl_tf.traces.records import tree_of
from npl_tf.traces.tables.delimited import write_delimited
from npl_tf.traces.tables.labels import OUTSIDE, labels_of
from npl_tf.traces.tables.lifecycle import Step
from npl_tf.traces.tables.table import Table, as_text, require_small
from npl_tf.traces.trace import PUSH, Trace

_logger = logging.getLogger(__name__)

_ADDED = re.compile(r"\s*(call\d*)[_ ](\d+|\d+_confidence|note)\s*", re.IGNORECASE)


class CallColumns:
    """For each depth, a column of labels and one of confidences, filled a case at a time."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._labels: list[np.ndarray] = []
        self._confidences: list[np.ndarray] = []
        self._notes = np.full(len(table.cells), None)
        self._without_rows = 0
        self._deepen()

    def _deepen(self) -> None:
        rows, columns = self._table.cells.shape
        require_small(self._table.name, rows, columns + 2 * len(self._labels) + 2)
        self._labels.append(np.full(rows, None))
        self._confidences.append(np.full(rows, np.nan))

    def fill(self, operations: Sequence[Step], trace: Trace) -> None:
        if note := trace.extras.get("error") or "; ".join(trace.extras.get("unknown", ())):
            self._notes[[row for _, row, _ in operations]] = note
        if (tree := tree_of(trace)) is None:
            return
        unwritten = set(range(sum(action.kind == PUSH for action in tree)))
        overall = [trace.extras.get("confidence", 1.0)] * len(unwritten)
        confidences = trace.extras.get("call_confidence", overall)
        for (_, first, last), calls in zip(operations, labels_of(tree), strict=True):
            while len(self._labels) < len(calls):
                self._deepen()
            self._labels[0][first] = self._labels[0][last] = OUTSIDE
            for depth, (label, later, number) in enumerate(calls):
                labels, numbers = self._labels[depth], self._confidences[depth]
                labels[last], labels[first] = later, label
                numbers[first] = numbers[last] = confidences[number]
                unwritten.discard(number)
        self._without_rows += len(unwritten)

    def table(self) -> pa.Table:
        """The columns are call_1, call_2 and so on, or call2_1 if such names are taken."""
        cells = self._table.cells
        matches = map(_ADDED.fullmatch, cells.column_names)
        taken = {match[1].lower() for match in matches if match}
        prefixes = itertools.chain(["call"], (f"call{n}" for n in itertools.count(2)))
        prefix = next(prefix for prefix in prefixes if prefix not in taken)
        names = [f"{prefix}_{depth + 1}" for depth in range(len(self._labels))]
        for name, labels, numbers in zip(names, self._labels, self._confidences, strict=True):
            cells = cells.append_column(name, pa.array(labels, pa.string()))
            rounded = pa.array(numbers.round(4), mask=np.isnan(numbers))
            cells = cells.append_column(f"{name}_confidence", rounded)
        if any(self._notes):
            cells = cells.append_column(f"{prefix}_note", pa.array(self._notes, pa.string()))
        if self._without_rows:
            count = f"{self._without_rows:,} call(s)"
            warnings.warn(f"{count} perform no operation, so no row shows them", stacklevel=2)
        how = f"; to train on them, add {' '.join(f'--call {name}' for name in names)}"
        _logger.info("the calls are in %s%s", ", ".join(names), how * (prefix != "call"))
        return cells


def write_table(path: Path, cells: pa.Table, original: Table, decimal: str | None) -> None:
    """`cells` are those of `original`, and perhaps more columns."""
    if ending(path) == PARQUET:
        with replacing(path) as temporary:
            pq.write_table(cells, temporary)
        return
    # A spreadsheet that parts cells with semicolons would take 0.975 for 975.
    if decimal == "," or (decimal is None and original.delimiter == ";"):
        for index in range(original.cells.num_columns, cells.num_columns):
            if pa.types.is_floating(cells[index].type):
                with_commas = pc.replace_substring(as_text(cells[index]), ".", ",")
                cells = cells.set_column(index, cells.column_names[index], with_commas)
    write_delimited(path, dataclasses.replace(original, cells=cells))
