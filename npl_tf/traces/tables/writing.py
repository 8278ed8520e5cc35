"""Gives a log back with its calls as new columns. No column that it had is changed."""

import dataclasses
import logging
import re
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from npl_tf.errors import InputError
from npl_tf.files.lines import ending
from npl_tf.files.writing import replacing
from npl_tf.traces import authorship
from npl_tf.traces.formats import PARQUET
from npl_tf.traces.marks import calls_of, find_marks, keeps_marks
from npl_tf.traces.tables.authors import MARKED
from npl_tf.traces.tables.delimited import write_delimited
from npl_tf.traces.tables.labels import OPEN, OUTSIDE, labels_of
from npl_tf.traces.tables.lifecycle import Step
from npl_tf.traces.tables.table import Table, as_text, require_small
from npl_tf.traces.trace import MAIN, Trace
from npl_tf.traces.trees import build_tree

_logger = logging.getLogger(__name__)

_ADDED = re.compile(
    r"\s*call(\d{0,6})[_ ](\d+|\d+_confidence|note|labelled[_ ]by|marked)\s*", re.IGNORECASE
)


class CallColumns:
    """For each depth, a column of labels and one of confidences, filled a case at a time."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._labels: list[np.ndarray] = []
        self._confidences: list[np.ndarray] = []
        self._notes = np.full(len(table.cells), None)
        self._authors, self._marked = self._notes.copy(), self._notes.copy()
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
        if trace.program != MAIN:
            raise InputError(f"a table's top-level program is {MAIN}; write a *.jsonl file")
        if trace.annotated and not keeps_marks(trace.actions, trace.marks):
            trace = authorship.without_model_labels(trace)  # a person's marks outrank that tree
        if not trace.annotated and not trace.marks:
            return
        is_models = authorship.is_model_labelled(trace)
        everything = calls_of(trace.actions) if trace.annotated else trace.marks
        overall = trace.extras.get("confidence", np.nan) if is_models else 1.0
        confidences = trace.extras.get("call_confidence") if trace.annotated else None
        confidences = confidences or [overall] * len(everything)
        marked = set(find_marks(everything, trace.marks)) if is_models else set()
        shown = [index for index, call in enumerate(everything) if call.start < call.end]
        tree = build_tree(trace, [everything[index] for index in shown])
        author = authorship.signature(tree) if is_models else authorship.PERSON
        for (_, first, last), calls in zip(operations, labels_of(tree), strict=True):
            while len(self._labels) < len(calls) + (not trace.annotated):
                self._deepen()
            rest, depth = (OUTSIDE, 0) if trace.annotated else (OPEN, len(calls))
            self._labels[depth][first] = self._labels[depth][last] = rest
            self._authors[first] = self._authors[last] = author
            if marked:
                depths = (depth for depth, call in enumerate(calls, 1) if shown[call[2]] in marked)
                self._marked[first] = " ".join(map(str, depths)) or None
            for depth, (label, later, number) in enumerate(calls):
                labels, numbers = self._labels[depth], self._confidences[depth]
                labels[last], labels[first] = later, label
                numbers[first] = numbers[last] = confidences[shown[number]]
        self._without_rows += len(everything) - len(shown)

    def table(self) -> pa.Table:
        """The columns are call_1, call_2 and so on, or call2_1 if such names are taken."""
        cells = self._table.cells
        matches = map(_ADDED.fullmatch, cells.column_names)
        newest = max((int(match[1] or 1) for match in matches if match), default=0)
        prefix = f"call{newest + 1}" if newest else "call"
        names = [f"{prefix}_{depth + 1}" for depth in range(len(self._labels))]
        for name, labels, numbers in zip(names, self._labels, self._confidences, strict=True):
            cells = cells.append_column(name, pa.array(labels, pa.string()))
            rounded = pa.array(numbers.round(4), mask=np.isnan(numbers))
            cells = cells.append_column(f"{name}_confidence", rounded)
        others = {authorship.KEY: self._authors, MARKED: self._marked, "note": self._notes}
        for name, texts in others.items():
            if name == authorship.KEY or any(texts):
                cells = cells.append_column(f"{prefix}_{name}", pa.array(texts, pa.string()))
        if self._without_rows:
            count = f"{self._without_rows:,} call(s)"
            warnings.warn(f"{count} perform no operation, so no row shows them", stacklevel=2)
        _logger.info("the calls are in %s, which need no --call", ", ".join(names))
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
