"""CSV and TSV files. Every cell is text, so that a case called NA or 007 stays what it is."""

import codecs
import csv
import io
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from npl_tf.errors import InputError
from npl_tf.files.lines import ending, read_blocks, write_lines
from npl_tf.traces.tables.columns import Columns
from npl_tf.traces.tables.table import (
    MAX_BYTES,
    ROWS_AT_ONCE,
    Table,
    as_text,
    require_small,
)

MAX_LINE = 2**22  # characters
MAX_TITLE_ROWS = 50

_DELIMITERS = ",;\t|"
# What a spreadsheet would compute. A signed number is only a number.
_FORMULA = re.compile(r"\s*(?![+-][\d.,]+(?:[eE][+-]?\d+)?\s*\Z)[=+\-@].", re.DOTALL)


def read_delimited(path: Path, columns: Columns) -> Table:
    data = b"".join(read_blocks(path, MAX_BYTES))
    encoding = _checked_encoding(path, data, columns.encoding or "utf-8")

    def lines() -> Iterator[str]:
        stream = io.TextIOWrapper(io.BytesIO(data), encoding, newline="")
        while line := stream.readline(MAX_LINE + 1):
            if len(line) > MAX_LINE:
                raise csv.Error(f"a line is longer than the limit of {MAX_LINE:,} characters")
            yield line

    # The header is the first row that names the most columns, and its delimiter is the file's.
    candidates = [
        ((*_header_score(row, columns), -above), delimiter)
        for delimiter in ("\t" if ending(path) == ".tsv" else "") + _DELIMITERS
        for above, row in enumerate(_first_rows(lines(), delimiter))
    ]
    (*_, above), delimiter = max(candidates, key=lambda pair: pair[0], default=((0,), ","))
    rows = _numbered(path, csv.reader(lines(), delimiter=delimiter, strict=True))
    *title, header = list(itertools.islice(rows, 1 - above)) or [[]]
    if not header:
        raise InputError(f"{path}: the file is empty; it needs a header and a row for each event")
    first, width = len(title) + 2, len(header)
    batches, count = [], 0
    while block := list(itertools.islice(rows, max(1, ROWS_AT_ONCE // max(1, width // 16)))):
        require_small(str(path), count + len(block), width)
        for number, row in enumerate(block, first + count):
            if len(row) != width:
                if "".join(row[width:]).strip():
                    raise InputError(
                        f"{path}, row {number}: {len(row)} cells, but the header in row "
                        f"{first - 1} has {width}; put quotes around a cell with {delimiter!r}"
                    )
                row[:] = (row + [""] * width)[:width]
        cells = [pa.array(column, pa.string()) for column in zip(*block, strict=True)]
        batches.append(pa.record_batch(cells, header))
        count += len(block)
    schema = pa.schema([(name, pa.string()) for name in header])
    return Table(
        cells=pa.Table.from_batches(batches, schema),
        name=str(path),
        place=lambda row: f"row {first + row}",
        header=f", row {first - 1}",
        title=title,
        delimiter=delimiter,
        encoding=encoding,
    )


def _header_score(row: list[str], columns: Columns) -> tuple[int, ...]:
    counts = columns.counts_in(row)
    return *counts, 0 if any(counts) else sum(map(bool, row))


def _checked_encoding(path: Path, data: bytes, encoding: str) -> str:
    remedy = "save it as UTF-8, or name its encoding, such as --encoding cp1252 or utf-16"
    try:
        if codecs.lookup(encoding).name == "utf-8" and data.startswith(codecs.BOM_UTF8):
            encoding = "utf-8-sig"
        if "\0" in data.decode(encoding):
            raise InputError(f"{path}: not {encoding} text, for it has NUL characters; {remedy}")
    except LookupError:
        raise InputError(f"--encoding: there is no text encoding {encoding!r}") from None
    except UnicodeDecodeError as error:
        line = len((data[: error.start] + b".").splitlines())
        raise InputError(f"{path}, line {line}: not {encoding} text; {remedy}") from None
    return encoding


def _first_rows(lines: Iterator[str], delimiter: str) -> Iterator[list[str]]:
    try:
        yield from itertools.islice(csv.reader(lines, delimiter=delimiter), MAX_TITLE_ROWS + 1)
    except csv.Error:  # if this is the file's delimiter, reading it in full reports that
        return


def _numbered(path: Path, rows: Iterator[list[str]]) -> Iterator[list[str]]:
    """The rows. An error names its row as a spreadsheet does."""
    number = 1
    try:
        for row in rows:
            yield row
            number += 1
    except csv.Error as error:
        raise InputError(
            f"{path}, row {number}: {error}; check that each quote is closed, and doubled "
            "within a quoted cell"
        ) from None


def write_delimited(path: Path, table: Table) -> None:
    """Writes with the table's own encoding, and its delimiter if the path's ending allows it."""
    delimiter = "\t" if ending(path) == ".tsv" else table.delimiter.replace("\t", ",")
    encode = codecs.getincrementalencoder(table.encoding)().encode

    def encoded(rows: list) -> bytes:
        text = io.StringIO()
        csv.writer(text, delimiter=delimiter).writerows(map(_harmless, row) for row in rows)
        return encode(text.getvalue())

    def blocks() -> Iterator[bytes]:
        yield encoded([*table.title, table.cells.column_names])
        for start in range(0, len(table.cells), ROWS_AT_ONCE):
            columns = table.cells.slice(start, ROWS_AT_ONCE).columns
            yield encoded(list(zip(*(as_text(c).to_pylist() for c in columns), strict=True)))

    try:
        write_lines(path, blocks())
    except UnicodeEncodeError as error:
        raise InputError(
            f"{path}: {table.encoding} has no {error.object[error.start]!r}; save the log as "
            "UTF-8, and add --encoding utf-8"
        ) from None


def _harmless(cell: str) -> str:
    return f"'{cell}" if _FORMULA.match(cell) else cell
