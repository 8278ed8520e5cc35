"""Reads cells as arguments and observations. Each is read alone, so that all logs agree."""

import contextlib
import json
import math
import re
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from npl_tf.traces.tables.table import Table, map_distinct, rows_where
from npl_tf.traces.trace import plain_number

# Codes such as 007 and 12e3 are text.
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,99})(\.[0-9]+)?([eE][+-][0-9]+)?")
_WORDS = {"": None, "true": True, "false": False}


def read_values(table: Table, column: str, decimal: str | None, *, lists: bool) -> list[Any]:
    """Each row's number, boolean or text, or None. With `lists`, JSON's lists are read too."""

    def value(cell: str) -> Any:
        if cell.lower() in _WORDS:
            return _WORDS[cell.lower()]
        if _NUMBER.fullmatch(cell) and math.isfinite(float(cell)):
            return plain_number(json.loads(cell))
        if lists and cell.startswith("["):
            with contextlib.suppress(ValueError, RecursionError):
                return json.loads(cell)
        return cell

    return map_distinct(value, with_decimal_points(table, column, decimal))


def with_decimal_points(table: Table, column: str, decimal: str | None) -> pa.Array:
    """The column's text. A number with a comma is refused, unless `decimal` says what it is."""
    cells = table.text(column)
    marks = {".": "[.]", ",": ","}
    if decimal is None:
        for row in rows_where(pc.match_substring_regex(cells, r"^-?\d[\d.]*,\d[\d.,]*$")):
            raise table.error(
                row,
                f"{cells[row].as_py()!r:.60} in {column!r} has a comma; add --decimal , if that "
                "begins a fraction, or --decimal . if it groups thousands",
            )
        return cells
    point, group = marks.pop(decimal), marks.popitem()[1]
    number = rf"^-?(\d+|[1-9]\d{{0,2}}({group}\d{{3}})+)({point}\d+)?([eE][+-]\d+)?$"
    plain = pc.replace_substring(pc.replace_substring_regex(cells, group, ""), decimal, ".")
    return pc.if_else(pc.match_substring_regex(cells, number), plain, cells)
