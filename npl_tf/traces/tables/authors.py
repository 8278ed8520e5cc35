"""Reads the columns that say who labelled each case, which labelled output puts beside `call_1`.

call_1   call_2  call_labelled_by  call_marked
B-FETCH  B-GO    model 3fa9c1d2    2            a person had marked the call at depth 2
"""

import dataclasses
import re
from collections.abc import Sequence

from npl_tf.errors import InputError
from npl_tf.traces import authorship
from npl_tf.traces.marks import calls_of
from npl_tf.traces.tables.columns import find_column
from npl_tf.traces.tables.lifecycle import Step
from npl_tf.traces.tables.table import Table, map_distinct
from npl_tf.traces.trace import Trace

MARKED = "marked"


class Authors:
    """Other columns of labels than `call_1`, `call2_1` and so on are a person's."""

    def __init__(self, table: Table, first_labels: str) -> None:
        self._table = table
        match = re.fullmatch(r"\s*(call\d*)[_ ]1\s*", first_labels, re.IGNORECASE)
        self._authors, self._marked = (
            self._cells(f"{match[1]}_{ending}") if match else None
            for ending in (authorship.KEY, MARKED)
        )

    def _cells(self, name: str) -> list[str] | None:
        column = find_column(name, self._table.cells.column_names)
        return map_distinct(str.lower, self._table.text(column)) if column else None

    def credited(self, trace: Trace, operations: Sequence[Step]) -> Trace:
        """One row that says "person" is enough to claim a case."""
        if self._authors is None:
            return trace
        authors = {self._authors[row]: row for _, *rows in operations[::-1] for row in rows}
        authors.pop("", None)
        for author, row in authors.items():
            try:
                authorship.check_author(author, "the case's author")
            except InputError as error:
                raise self._table.error(row, str(error)) from None
        if not authors or authors.keys() - {authorship.MODEL, authorship.signature(trace.actions)}:
            return trace
        if self._marked is None:
            return authorship.signed(trace)
        marks, ends = [], list[int]()
        for call in calls_of(trace.actions):
            while ends and ends[-1] <= call.start:
                ends.pop()
            ends.append(call.end)
            # A data frame may have turned the depth 2 into "2.0".
            depths = re.findall(r"\d+", self._marked[operations[call.start][1]])
            if str(len(ends)) in depths:
                marks.append(call)
        return authorship.signed(dataclasses.replace(trace, marks=marks))
