"""Trace files: JSON Lines, one demonstration a line. docs/traces.md gives the format."""

import dataclasses
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from npl_tf.errors import InputError
from npl_tf.files.lines import open_bytes, read_lines
from npl_tf.files.writing import replacing
from npl_tf.traces.records import from_record, to_record
from npl_tf.traces.trace import Trace

MAX_LINE_BYTES = 2**27


@dataclasses.dataclass(frozen=True)
class TraceFile:
    """The traces of a file. Each pass reads the file again, one line at a time."""

    path: Path

    def __iter__(self) -> Iterator[Trace]:
        count = 0
        for source, line in read_lines(self.path, MAX_LINE_BYTES):
            count += 1
            yield from_record(_decode(line, source), source)
        if not count:
            raise InputError(f"{self.path}: the file is empty; it needs one demonstration a line")

    def __str__(self) -> str:
        return str(self.path)


def read_traces(path: str | Path) -> TraceFile:
    """Opens a trace file for iteration. A bad line raises `InputError` when it is reached."""
    return TraceFile(Path(path))


def write_traces(path: str | Path, traces: Iterable[Trace]) -> None:
    """Writes a trace file whole or not at all, gzipped if its name ends in `.gz`."""
    with replacing(path) as temporary, open_bytes(temporary, "wb") as stream:
        stream.writelines(map(to_line, traces))


def to_line(trace: Trace) -> bytes:
    # A lone surrogate, which JSON allows and UTF-8 does not, goes back to its escape.
    return f"{to_json(to_record(trace))}\n".encode(errors="backslashreplace")


def to_json(value: Any) -> str:
    """Compact JSON, with NumPy values as plain ones."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=_plain)


def _plain(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise InputError(f"a trace file cannot hold a value of type {type(value).__name__}")
    return value.tolist()


def _decode(line: str, source: str) -> Any:
    try:
        return json.loads(line)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{source}: not JSON at column {error.colno} ({error.msg}); "
            "each line must be one whole demonstration, and end in LF or CRLF"
        ) from error
    except (RecursionError, ValueError) as error:
        raise InputError(f"{source}: nested too deeply, or has too long a number") from error
