"""A log's cells as they were read, from any format."""

import dataclasses
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from npl_tf.errors import InputError

MAX_ROWS = 10_000_000
MAX_COLUMNS = 16_384  # as in a spreadsheet
MAX_CELLS = 200_000_000
MAX_BYTES = 2**30  # once unzipped

ROWS_AT_ONCE = 2**14


@dataclasses.dataclass(frozen=True, kw_only=True)
class Table:
    """Cells, and what is needed to point to one or to write them back as they came.

    Attributes:
        cells: Every row below the header, empty ones included.
        name: The file.
        place: How the user finds a row, such as "row 7" for its index 5.
        header: Where the columns are named, for messages.
        title: The rows above the header.
    """

    cells: pa.Table
    name: str
    place: Callable[[int], str]
    header: str = ""
    title: list[list[str]] = dataclasses.field(default_factory=list)
    delimiter: str = ","
    encoding: str = "utf-8"

    def error(self, row: int, cause: str) -> InputError:
        return InputError(f"{self.name}, {self.place(row)}: {cause}")

    def text(self, column: str | int) -> pa.Array:
        """A column, less the space around each cell and the quote that keeps `'=x` text."""
        cells = pc.utf8_trim_whitespace(as_text(self.cells.column(column)))
        if pc.any(pc.starts_with(cells, "'")).as_py():
            cells = pc.replace_substring_regex(cells, r"^'\s*([=+\-@].)", r"\1")
        return cells

    def filled_rows(self) -> np.ndarray:
        """The indices of the rows that are not empty."""
        is_filled = np.zeros(len(self.cells), bool)
        for column in range(self.cells.num_columns):
            if not is_filled.all():
                is_filled |= to_numpy(pc.not_equal(self.text(column), ""))
        return np.flatnonzero(is_filled)


def from_frame(frame: Any, name: str = "the data frame") -> Table:
    """Takes anything that `pyarrow.table` does, such as a frame of pandas or Polars."""
    try:
        cells = pa.table(frame)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(f"{name} is neither a file's path nor a table: {error}") from error
    while any(map(pa.types.is_struct, cells.schema.types)):
        cells = cells.flatten()
    require_small(name, *cells.shape)
    return Table(cells=cells, name=name, place=lambda row: f"row {row + 1}")


def read_parquet(path: Path) -> Table:
    try:
        with path.open("rb") as stream, pq.ParquetFile(stream) as file:
            about = file.metadata
            require_small(str(path), about.num_rows, about.num_columns)
            batches, size = [], 0
            for batch in file.iter_batches(ROWS_AT_ONCE):
                if (size := size + batch.nbytes) > MAX_BYTES:
                    raise InputError(f"{path}: over the limit of {MAX_BYTES >> 20:,} MiB; split it")
                batches.append(batch)
            return from_frame(pa.Table.from_batches(batches, file.schema_arrow), str(path))
    except (OSError, pa.ArrowException) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{path}: cannot be read as Parquet: {cause}") from error


def require_small(name: str, rows: int, columns: int) -> None:
    sizes = {"rows": (rows, MAX_ROWS), "columns": (columns, MAX_COLUMNS)}
    for what, (size, limit) in (sizes | {"cells": (rows * columns, MAX_CELLS)}).items():
        if size > limit:
            raise InputError(f"{name}: over the limit of {limit:,} {what}; split it")


def as_text(column: pa.ChunkedArray) -> pa.Array:
    """Cells of any type as a CSV file would hold them. Null and NaN are empty."""
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
    try:
        text = column.cast(pa.string())
    except pa.ArrowNotImplementedError, pa.ArrowInvalid:  # such as lists, or Polars' categories
        values = column.to_pylist()
        cells = (v if isinstance(v, str | None) else json.dumps(v, default=str) for v in values)
        text = pa.chunked_array([pa.array(cells, pa.string())])
    return text.fill_null("").combine_chunks()


def to_numpy(cells: pa.Array) -> np.ndarray:
    return cells.to_numpy(zero_copy_only=False)


def distinct(cells: pa.Array) -> tuple[list[str], np.ndarray]:
    """The different cells in order of appearance, and for each row which of them it has."""
    encoded = cells.dictionary_encode()
    return encoded.dictionary.to_pylist(), to_numpy(encoded.indices)


def map_distinct(function: Callable[[str], Any], cells: pa.Array) -> list[Any]:
    """`function` of each cell, computed once for equal cells."""
    texts, indices = distinct(cells)
    return np.fromiter(map(function, texts), object, len(texts))[indices].tolist()


def rows_where(mask: pa.Array) -> Iterator[int]:
    return map(int, np.flatnonzero(to_numpy(mask)))
