"""Reads cells as arguments and observations. Each is read alone, so that all logs agree."""

import contextlib
import json
import math
import re
import unicodedata
import warnings
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from npl_tf.traces.cells import NUMBERS
from npl_tf.traces.tables.table import Table, map_distinct, rows_where
from npl_tf.traces.trace import plain_number

# Codes such as 007 and 12e3 are text.
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,99})(\.[0-9]+)?([eE][+-][0-9]+)?")
# Such as $5, 5%, 5 kg, (5), 5- and 1 000.
_DRESSED_NUMBER = re.compile(
    r"[-(]?[\d.]+(\s?[-)%$€£¥]|\s[^\W\d]{1,3})|[-+$€£¥]{1,3}\s?[\d.]+|-?\d{1,3}(\s\d{3})+(\.\d+)?"
)
_WORDS = {"": None, "true": True, "false": False}


def read_values(table: Table, column: str, decimal: str | None, *, lists: bool) -> list[Any]:
    """Each row's number, boolean or text, or None. With `lists`, JSON's lists are read too."""

    def value(cell: str) -> Any:
        if cell.lower() in _WORDS:
            return _WORDS[cell.lower()]
        digits = unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-")
        is_decimal = not any(c.isdigit() and not c.isdecimal() for c in cell)  # 2² is not 22
        if _NUMBER.fullmatch(digits) and is_decimal and math.isfinite(float(digits)):
            return plain_number(json.loads(digits))
        if lists and cell.startswith("["):
            with contextlib.suppress(ValueError, RecursionError):
                return json.loads(cell)
        return cell

    values = map_distinct(value, with_decimal_points(table, column, decimal))
    has_numbers = not NUMBERS.isdisjoint(map(type, values))
    for text in dict.fromkeys(one for one in values if type(one) is str):
        if has_numbers or _DRESSED_NUMBER.fullmatch(text):
            cause = f"{text!r:.60} in {column!r} is read as text; write a number plainly"
            doubt = table.error(values.index(text), f"{cause}, and leave an absent one empty")
            warnings.warn(str(doubt), stacklevel=2)
            break
    return values


def with_decimal_points(table: Table, column: str, decimal: str | None) -> pa.Array:
    """The column's text. A number such as 1,234 is refused, unless `decimal` says what it is."""
    cells = table.text(column)
    marks = {".": "[.]", ",": ","}
    if decimal is None:
        is_unclear = pc.match_substring_regex(cells, r"^-?\d[\d.]*,\d[\d.,]*$")
        # Where semicolons part the cells, 1.234 may well be 1234, unless another cell has 1.5.
        if table.delimiter == ";":
            is_grouped = pc.match_substring_regex(cells, r"^-?[1-9]\d{0,2}\.\d{3}$")
            if is_grouped.equals(pc.match_substring_regex(cells, r"^-?\d+\.\d+$")):
                is_unclear = pc.or_(is_unclear, is_grouped)
        for row in rows_where(is_unclear):
            raise table.error(
                row,
                f"{cells[row].as_py()!r:.60} in {column!r} can be read in two ways; add "
                "--decimal , if a comma begins a fraction, or --decimal . if a point does",
            )
        return cells
    point, group = marks.pop(decimal), marks.popitem()[1]
    number = rf"^-?(\d+|[1-9]\d{{0,2}}({group}\d{{3}})+)({point}\d+)?([eE][+-]\d+)?$"
    plain = pc.replace_substring(pc.replace_substring_regex(cells, group, ""), decimal, ".")
    return pc.if_else(pc.match_substring_regex(cells, number), plain, cells)
