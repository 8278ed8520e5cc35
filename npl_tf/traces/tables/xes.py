"""XES files (IEEE 1849) as tables: a row for each event, and a column for each attribute."""

import array
import collections
import warnings
from pathlib import Path
from xml.parsers import expat

import pyarrow as pa

from npl_tf.errors import InputError
from npl_tf.files.lines import read_blocks
from npl_tf.traces.tables.table import MAX_BYTES, ROWS_AT_ONCE, Table, require_small

MAX_NESTING = 32
MAX_TAG_BYTES = 2**22

_CASE = "case:concept:name"


def read_xes(path: Path, encoding: str | None) -> Table:
    """A trace's attributes begin with "case:", and nested attributes have dotted names."""
    parser = expat.ParserCreate(encoding)
    reader = _Reader(path, parser)
    parser.StartElementHandler, parser.EndElementHandler = reader.start, reader.end
    parser.StartDoctypeDeclHandler = reader.refuse_doctype
    size = 0
    try:
        for block in read_blocks(path, MAX_BYTES):
            parser.Parse(block)
            if (size := size + len(block)) - parser.CurrentByteIndex > MAX_TAG_BYTES:
                raise reader.error(f"a tag is longer than the limit of {MAX_TAG_BYTES >> 20} MiB")
        parser.Parse(b"", True)
    except InputError:
        raise
    except (expat.ExpatError, LookupError, ValueError) as error:
        raise InputError(
            f"{path}: not well-formed XML ({error}); if it is not in the encoding that it "
            "declares, add --encoding; name a gzipped file *.xes.gz"
        ) from None
    return reader.table()


class _Reader:
    def __init__(self, path: Path, parser: expat.XMLParserType) -> None:
        self._path, self._parser = path, parser
        # For each open element: its tag, where its attributes go, and what their names begin with.
        self._open: list[tuple[str, dict[str, str] | None, str]] = []
        self._events: list[dict[str, str]] = []  # of the open trace
        self._rows: list[dict[str, str]] = []  # those that are not yet in `_parts`
        self._parts: list[pa.Table] = []
        self._lines = array.array("q")
        self._columns: dict[str, None] = {}
        self._names: collections.Counter[str] = collections.Counter()
        self._oddities: collections.Counter[str] = collections.Counter()

    def error(self, cause: str) -> InputError:
        return InputError(f"{self._path}, line {self._parser.CurrentLineNumber}: {cause}")

    def refuse_doctype(self, *_: object) -> None:
        raise self.error("XES has no DOCTYPE, and entities are not expanded; delete it")

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition(":")[2]
        parent, cells, prefix = self._open[-1] if self._open else ("", None, "")
        if not parent and tag != "log":
            raise self.error(f"an XES file begins with <log>, not <{tag:.40}>")
        if len(self._open) >= MAX_NESTING:
            raise self.error(f"elements nest deeper than the limit of {MAX_NESTING}")
        if tag in ("trace", "event"):
            if parent != (needed := "log" if tag == "trace" else "trace"):
                raise self.error(f"<{tag}> must be directly within <{needed}>")
            cells, prefix = {}, "case:" * (tag == "trace")
            if tag == "event":
                self._events.append(cells)
                self._lines.append(self._parser.CurrentLineNumber)
                require_small(str(self._path), len(self._lines), len(self._columns))
        elif cells is not None and "key" in attributes:
            name = prefix + attributes["key"]
            if name in cells:
                if parent in ("trace", "event"):
                    raise self.error(f"the attribute {name!r:.60} is given twice")
                name += f".{len(cells)}"  # the items of a list may share a key
            if "value" in attributes:
                cells[name], self._columns[name] = attributes["value"], None
            prefix = f"{name}."
        self._open.append((tag, cells, prefix))

    def end(self, _: str) -> None:
        tag, cells, _ = self._open.pop()
        if tag != "trace" or cells is None:
            return
        # Two traces stay two, even in a table, where only their names tell them apart.
        own = name = cells.get(_CASE, "").strip()
        while not name or name in self._names:
            self._names[own] += 1
            name = f"{own} ({self._names[own]})".strip()
        self._names[name] += 1
        self._oddities["share a name or have none, and are numbered"] += name != own
        self._oddities["have no event, and are left out"] += not self._events
        self._rows += [{**cells, **event, _CASE: name} for event in self._events]
        self._events = []
        if len(self._rows) >= ROWS_AT_ONCE:
            self._store_rows()

    def _store_rows(self) -> None:
        require_small(str(self._path), len(self._lines), len(self._columns))
        schema = pa.schema([(name, pa.string()) for name in {_CASE: None, **self._columns}])
        self._parts.append(pa.Table.from_pylist(self._rows, schema))
        self._rows = []

    def table(self) -> Table:
        self._store_rows()
        for oddity, count in (+self._oddities).items():
            warnings.warn(f"{self._path}: {count:,} trace(s) {oddity}", stacklevel=2)
        cells, lines = pa.concat_tables(self._parts, promote_options="default"), self._lines
        return Table(cells=cells, name=str(self._path), place=lambda row: f"line {lines[row]}")
