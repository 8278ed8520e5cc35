"""Puts a log's rows in order of time, and refuses to guess where a guess would change it."""

import contextlib
import datetime
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from npl_tf.errors import InputError
from npl_tf.traces.tables.columns import Columns
from npl_tf.traces.tables.table import Table, distinct, rows_where, to_numpy
from npl_tf.traces.tables.values import with_decimal_points

_CLOCK = (
    r"^(?P<before>|.*?[\sT,_])(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-5]\d)(?:[.,](?P<fraction>\d+))?)?(?P<after>|[^\d:.].*)$"
)
_NUMERIC_DATE = re.compile(r"(?<![\d:])(\d\d?)([./ -]) ?(\d\d?)\2 ?(\d+)(?![\d:])")
_EPOCH = datetime.datetime(1970, 1, 1)
_OFFSET = "an offset from UTC"


class Times(NamedTuple):
    """For the rows that were asked for."""

    order: np.ndarray  # their positions, by case and then by time
    values: pa.Array  # what a trace keeps: numbers or ISO 8601, or the cells if that is in doubt
    dates: str | None  # the order of day and month, if the user or the cells settle it


class _Unreadable(Exception):
    def __init__(self, position: int, cause: str) -> None:
        self.position, self.cause = position, cause


def read_times(table: Table, columns: Columns, rows: np.ndarray, cases: np.ndarray) -> Times:
    """`cases` numbers the case of each of `rows`. Ties keep the file's order."""
    assert columns.time
    cells = with_decimal_points(table, columns.time, columns.decimal).take(rows)

    def order_by(moments: pa.Array) -> np.ndarray:
        return np.lexsort((to_numpy(moments), cases))

    def error(position: int, cause: str) -> InputError:
        cell = f"{cells[position].as_py()!r:.60} " * bool(cells[position].as_py())
        return table.error(rows[position], f"the time {cell}in {columns.time!r} {cause}")

    for position in rows_where(pc.equal(cells, "")):
        raise error(position, "is empty; fill it in, or keep the file's order with --time ''")
    is_number = pc.match_substring_regex(cells, r"^-?\d+(\.\d+)?([eE][+-]?\d\d?)?$")
    if not columns.time_format:
        if 2 * pc.sum(is_number).as_py() > len(cells):
            for position in rows_where(pc.invert(is_number)):
                raise error(position, "is not a number, as most are")
            if (numbers := _cast(cells, pa.int64(), pa.float64())) is not None:
                return Times(order_by(numbers), numbers, columns.dates)
        if (iso := _cast(cells, pa.timestamp("ns", "UTC"), pa.timestamp("ns"))) is not None:
            return Times(order_by(iso), cells, columns.dates)

    readings, failures = {}, []
    for dates in [columns.dates] if columns.dates else ["day-first", "month-first"]:
        try:
            if columns.time_format:
                moments = _by_format(cells, columns.time_format)
                return Times(order_by(moments), _as_iso(moments), columns.dates)
            readings[dates] = _by_dateutil(cells, dates)
        except _Unreadable as failure:
            failures.append(failure)
    if not readings:
        latest = max(failures, key=lambda failure: failure.position)
        raise error(latest.position, latest.cause)
    (dates, moments), *others = readings.items()
    order = order_by(moments)
    if not others or others[0][1].equals(moments):
        return Times(order, _as_iso(moments), None if others else dates)
    for position in order[order != order_by(others[0][1])][:1]:
        raise error(
            position,
            "could have its day or its month first, and that changes the order; add "
            "--dates day-first or --dates month-first",
        )
    return Times(order, cells, None)


def _cast(cells: pa.Array, *types: pa.DataType) -> pa.Array | None:
    """The cells as the first of the types that fits them all."""
    for kind in types:
        with contextlib.suppress(pa.ArrowInvalid):
            return cells.cast(kind)
    return None


def _as_iso(moments: pa.Array) -> pa.Array:
    units = (pa.timestamp(unit, moments.type.tz) for unit in ("s", "ms", "us", "ns"))
    return pc.cast(_cast(moments, *units), pa.string())


def _by_format(cells: pa.Array, time_format: str) -> pa.Array:
    def read(text: str) -> tuple[datetime.datetime, str]:
        moment = datetime.datetime.strptime(text, time_format)
        return moment, _OFFSET if moment.tzinfo else "no zone"

    return _read_distinct(cells, read, f"does not fit --time-format {time_format!r}")


def _by_dateutil(cells: pa.Array, dates: str) -> pa.Array:
    """dateutil is too slow for every row, so it reads each day once, with the clock set to 1:00."""
    parts = pc.extract_regex(cells, _CLOCK)
    before, hour, minute, second, fraction, after = parts.flatten()
    days = pc.coalesce(pc.binary_join_element_wise(before, "1:00", after, ""), cells)
    fraction = pc.utf8_slice_codeunits(pc.utf8_rpad(fraction, 9, "0"), 0, 9)
    hours, minutes, seconds, nanoseconds = (
        to_numpy(pc.utf8_lpad(part, 1, "0").cast(pa.int64()).fill_null(0))
        for part in (hour, minute, second, fraction)
    )
    has_meridiem = pc.match_substring_regex(after, r"(?i)^[\s\pZ]*[ap]\.?m?\b").fill_null(False)
    hours = np.where(to_numpy(has_meridiem), hours % 12, hours) - to_numpy(parts.is_valid())
    clocks = ((hours * 60 + minutes) * 60 + seconds) * 10**9 + nanoseconds
    cause = (
        f"is no whole date or time when read {dates}; correct it, or add --dates or --time-format"
    )
    moments = _read_distinct(days, lambda text: _read_day(text, dates), cause)
    return pc.add(moments, pa.array(clocks, pa.duration("ns")))


def _read_day(text: str, dates: str) -> tuple[datetime.datetime, str]:
    """The moment, and what it is measured against. Raises ValueError where dateutil would guess."""
    zones = ["no zone"]

    def zone(name: str | None, offset: int | None) -> Any:
        if name or offset is not None:  # a name such as CST stands for several offsets
            zones.append(f"the zone {name}" if offset is None else _OFFSET)
        return offset

    text = re.sub(r"(GMT|UTC)(?=[+-])", "", " ".join(text.split()))  # dateutil flips GMT+2
    numeric = _NUMERIC_DATE.search(text)
    if re.match(r"\d{6}(?!\d)", text):
        raise ValueError("six digits do not say which are the year")
    # With dayfirst, dateutil would read 2026/02/01 as the 2nd of January.
    order = {"dayfirst": bool(numeric) and dates == "day-first", "yearfirst": dates == "year-first"}
    moment, other = (
        parser.parse(text, default=default, tzinfos=zone, **order)
        for default in (_EPOCH, datetime.datetime(1972, 3, 3))
    )
    if (moment.date(), other.date()) == (_EPOCH.date(), datetime.date(1972, 3, 3)) and ":" in text:
        return moment, f"no date and {zones[-1]}"
    if moment != other:
        raise ValueError("the year, month or day is missing")
    if numeric:  # to dateutil, the order is only a preference
        first, second, third = map(int, numeric.group(1, 3, 4))
        written = {"day-first": (first, second), "month-first": (second, first)}
        if (moment.day, moment.month) != written.get(dates, (third, second)):
            raise ValueError(f"not {dates}")
    return moment, zones[-1]


def _read_distinct(
    cells: pa.Array, read: Callable[[str], tuple[datetime.datetime, str]], cause: str
) -> pa.Array:
    texts, indices = distinct(cells)
    microseconds, first_zone = [], ""
    for index, text in enumerate(texts):
        try:
            moment, zone = read(text)
            since = moment.replace(tzinfo=None) - _EPOCH - (moment.utcoffset() or _EPOCH - _EPOCH)
            problem = "is not between the years 1700 and 2250" * (not 1700 <= moment.year <= 2250)
            if zone != (first_zone := first_zone or zone):
                problem = f"has {zone}, but the first has {first_zone}; write them all alike"
        except ValueError, ArithmeticError, re.error:
            problem = cause
        if problem:
            raise _Unreadable(int(np.argmax(indices == index)), problem)
        microseconds.append(since // datetime.timedelta(microseconds=1))
    kind = pa.timestamp("ns", "UTC" if first_zone == _OFFSET else None)
    return pa.array(np.array(microseconds, np.int64)[indices] * 1000, kind)
