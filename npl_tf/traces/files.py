"""Trace files: JSON Lines, one demonstration a line. docs/traces.md gives the format."""

import collections
import dataclasses
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from npl_tf.errors import InputError
from npl_tf.files.lines import ending, read_lines, write_lines
from npl_tf.traces.cells import plain
from npl_tf.traces.formats import LOG_ENDINGS, files_in, is_log
from npl_tf.traces.records import from_record, to_record
from npl_tf.traces.tables.columns import Columns
from npl_tf.traces.trace import Trace

if TYPE_CHECKING:
    from npl_tf.traces.tables.log import Log

MAX_LINE_BYTES = 2**27


@dataclasses.dataclass(frozen=True)
class TraceFile:
    """The traces of some files. Each pass reads a trace file again, one line at a time.

    Attributes:
        parts: Each trace file's path, or each log.
        name: How messages refer to them all.
    """

    parts: Sequence[Path | Log]
    name: str

    @property
    def logs(self) -> list[Log]:
        return [part for part in self.parts if not isinstance(part, Path)]

    def __iter__(self) -> Iterator[Trace]:
        for part in self.parts:
            yield from _read_file(part) if isinstance(part, Path) else part

    def __str__(self) -> str:
        return self.name


def read_traces(
    path: Any, *more: Any, remembered: Mapping[str, Any] | None = None, **columns: Any
) -> TraceFile:
    """Opens traces for iteration. A bad line raises `InputError` when it is reached.

    Args:
        path: A trace file, anything that `Log` reads, or a folder of such files.
        *more: Others, whose traces follow.
        remembered: As for `Log`.
        **columns: How to read logs, as for `Log`.
    """
    parts: list[Path | Log] = []
    names, is_told = [], bool(Columns(**columns).settings())
    for source in (path, *more):
        is_path = isinstance(source, str | os.PathLike)
        names.append(str(source) if is_path else "the data frame")
        for part in files_in(Path(source)) if is_path else [source]:
            if is_path and not is_log(part, is_told):
                parts.append(part)
                continue
            from npl_tf.traces.tables import log  # pyarrow is slow to import

            parts.append(log.Log(part, remembered=remembered, **columns))
    traces = TraceFile(parts, ", ".join(names))
    if is_told and not traces.logs:
        raise InputError(f"{traces}: the options for columns are for tables and XES files")
    return traces


def _read_file(path: Path) -> Iterator[Trace]:
    count = 0
    for source, line in read_lines(path, MAX_LINE_BYTES):
        count += 1
        yield from_record(_decode(line, source, is_first=count == 1), source)
    if not count:
        raise InputError(f"{path}: the file is empty; it needs one demonstration a line")


def write_traces(path: str | Path, traces: Iterable[Trace]) -> None:
    """Writes a trace file whole or not at all, gzipped if its name ends in `.gz`."""
    if ending(path) in LOG_ENDINGS:
        raise InputError(f"{path} would be read as a log; name a trace file *.jsonl")
    write_lines(path, map(to_line, traces))


def to_line(trace: Trace) -> bytes:
    record = to_record(trace)
    try:
        text = to_json(record, allow_nan=False)
    except InputError:
        raise
    except ValueError:
        text = to_json(_without_nan(record, trace.name))
    # A lone surrogate, which JSON allows and UTF-8 does not, goes back to its escape.
    return f"{text}\n".encode(errors="backslashreplace")


def to_json(value: Any, *, allow_nan: bool = True) -> str:
    """Compact JSON, with NumPy values as plain ones."""
    encoder = json.JSONEncoder(
        ensure_ascii=False, separators=(",", ":"), allow_nan=allow_nan, default=_listed
    )
    try:
        return encoder.encode(value)
    except TypeError:  # `default` is not asked about keys
        return encoder.encode(plain(value))


def _listed(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise InputError(f"a trace file cannot hold a value of type {type(value).__name__}")
    return value.tolist()


def _without_nan(record: dict[str, Any], name: str) -> Any:
    """JSON has no NaN or infinity. They become null, unless that would pass for an absent value."""
    cleaned = json.loads(to_json(record), parse_constant=lambda _: None)
    if "error" not in record:
        for step, (new, old) in enumerate(zip(cleaned["steps"], record["steps"], strict=True), 1):
            if new != plain(old):
                raise InputError(
                    f"{name}, step {step}: a number is NaN or infinite; use None if it is absent"
                )
    return cleaned


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        ((key, _),) = collections.Counter(key for key, _ in pairs).most_common(1)
        raise InputError(f"duplicate key {key!r:.60} in one object; keep only one")
    return members


_DECODER = json.JSONDecoder(object_pairs_hook=_object)


def _decode(line: str, source: str, *, is_first: bool) -> Any:
    if is_first and re.match(r"\[\s*($|[{\]])", line):
        raise InputError(
            f"{source}: the file is a JSON array, but must have one demonstration a line; "
            "convert it with `jq -c '.[]'`"
        )
    try:
        return _DECODER.decode(line)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    except json.JSONDecodeError as error:
        raise InputError(
            f"{source}: not JSON at column {error.colno} ({error.msg}); "
            "each line must be one whole demonstration, and end in LF or CRLF"
            + "; name a table *.csv, or add --op"
            * (is_first and not line.startswith("{"))
        ) from error
    except (RecursionError, ValueError) as error:
        raise InputError(f"{source}: nested too deeply, or has too long a number") from error
