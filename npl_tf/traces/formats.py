"""Tells a file's format by the ending of its name."""

from pathlib import Path

from npl_tf.errors import InputError
from npl_tf.files.lines import ending

DELIMITED, PARQUET, XES = (".csv", ".tsv"), ".parquet", ".xes"
LOG_ENDINGS = (*DELIMITED, PARQUET, XES)
TRACE_ENDINGS = (".jsonl", ".ndjson", *LOG_ENDINGS)


def files_in(path: Path) -> list[Path]:
    """A file itself, or a folder's trace files and logs in the order of their names."""
    if not path.is_dir():
        return [path]
    # Spreadsheets keep a lock file that begins with "~$" or "." beside an open one.
    visible = (file for file in path.iterdir() if not file.name.startswith((".", "~$")))
    return sorted(f for f in visible if ending(f) in TRACE_ENDINGS and f.is_file()) or [path]


def is_log(path: Path, has_options: bool) -> bool:
    """A file with no known ending is a trace file, unless options say how to read a table."""
    if path.is_dir():
        raise InputError(f"{path}: the folder has no .jsonl, .csv, .tsv, .parquet or .xes file")
    if ending(path) in (".xlsx", ".xls", ".ods", ".numbers"):
        raise InputError(f"{path}: save the spreadsheet as CSV, and give that file")
    is_json = ending(path) in (".jsonl", ".ndjson", ".json")
    return ending(path) in LOG_ENDINGS or (has_options and not is_json)


def require_writable(path: str | Path) -> None:
    if ending(path) not in (*DELIMITED, PARQUET) or str(path).lower().endswith(f"{PARQUET}.gz"):
        raise InputError(f"{path}: a log can be written as .csv, .tsv or .parquet")
