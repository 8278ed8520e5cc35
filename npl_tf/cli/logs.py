"""The options that say how to read a table or an XES file, and what commands do with them."""

import argparse
import dataclasses
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import npl_tf
from npl_tf.cli import common
from npl_tf.errors import InputError
from npl_tf.files.lines import ending
from npl_tf.traces.formats import LOG_ENDINGS, require_writable
from npl_tf.traces.tables.columns import CHOICES, LISTS, Columns

if TYPE_CHECKING:
    from npl_tf.decoding.lazy import Model
    from npl_tf.traces.files import TraceFile
    from npl_tf.traces.trace import Trace

FILES_HELP = "trace files, CSV, TSV, Parquet or XES logs, or folders of them"

_HELP = {
    "case": "says which trace a row belongs to; '' makes the log one trace",
    "op": "names the operation",
    "time": "orders the rows; '' keeps the file's order",
    "lifecycle": "says start or complete; '' makes each row an operation",
    "args": "an argument of the operation",
    "obs": "a field of what is seen",
    "calls": "labels the call that a row is in; repeat it for each depth, outermost first",
    "instances": "changes when a new call begins; one for each --call",
    "obs_seen": "whether a row's --obs is seen before its operation (the default) or after",
    "dates": "how to read 01/02/03",
    "decimal": "the mark in a fraction: . or ,",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    about = "Columns called case, activity, time and call_1, or as in XES, need no option."
    add = parser.add_argument_group("tables and XES files", about).add_argument
    for key, meaning in _HELP.items():
        if key in LISTS:
            add(LISTS[key], dest=key, action="append", default=[], metavar="COLUMN", help=meaning)
        elif key in CHOICES:
            marks = "MARK" if key == "decimal" else None
            add(f"--{key.replace('_', '-')}", choices=CHOICES[key], metavar=marks, help=meaning)
        else:
            add(f"--{key}", metavar="COLUMN", help=meaning)
    add("--nested", action="store_true", help="an activity that encloses others is a call")
    add("--time-format", metavar="FORMAT", help="for unusual times, such as %%d%%m%%Y-%%H%%M")
    add("--encoding", metavar="NAME", help="of a file that is not UTF-8, such as cp1252")


def given(options: argparse.Namespace) -> dict[str, Any]:
    keys = (field.name for field in dataclasses.fields(Columns))
    return Columns(**{key: getattr(options, key) for key in keys}).settings()


def read(
    files: Sequence[str], options: argparse.Namespace, model: Model | None = None
) -> TraceFile:
    """The files' traces. A log is read as the model's own was, unless an option says otherwise."""
    remembered = model.assessment.data.get("columns") if model and model.assessment else None
    return npl_tf.read_traces(*files, remembered=remembered, **given(options))


def wants_table(out: str | None, source: TraceFile) -> bool:
    """Whether `out` names a table. That is the source's own, so the source must be one log."""
    if not out or ending(out) not in LOG_ENDINGS:
        return False
    require_writable(out)
    if len(source.parts) > 1 or not source.logs:
        raise InputError(f"{out} would be a log with its calls added, so give one log to read")
    return True


def emit(traces: Iterable[Trace], out: str | None, source: TraceFile) -> None:
    if out and wants_table(out, source):
        source.logs[0].write(out, traces)
    else:
        common.emit_traces(traces, out)
