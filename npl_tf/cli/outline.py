"""Write traces as indented text to annotate in any editor, and put the edits back."""

import argparse
import itertools
import sys
from collections.abc import Iterable
from typing import Any

import npl_tf
from npl_tf.cli import common, logs
from npl_tf.cli.overwriting import is_model
from npl_tf.errors import InputError
from npl_tf.files.lines import ending, write_lines
from npl_tf.runs.config import read_columns
from npl_tf.traces.authorship import without_model_labels
from npl_tf.traces.formats import TRACE_ENDINGS
from npl_tf.traces.trace import Trace


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "files", nargs="+", metavar="FILE", help=f"{logs.FILES_HELP}; and perhaps a model, to parse"
    )
    add("--out", metavar="FILE", help="write here, not to stdout")
    add("--overwrite", action="store_true", help="replace that file if it exists")
    many: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
    add("--index", type=common.at_least(0), metavar="N", help="only these, from 0", **many)
    add("--id", help="only the traces with these ids", **many)
    add("--apply", metavar="OUTLINE", help="write the traces, with this outline's edits")
    add(
        "--rename",
        nargs=2,
        action="append",
        default=[],
        metavar=("OLD", "NEW"),
        help="write the traces, with this program renamed in all of them",
    )
    logs.add_arguments(parser)


def main(options: argparse.Namespace) -> None:
    from npl_tf.traces.outlines.applying import apply_outline
    from npl_tf.traces.outlines.writing import outline_lines
    from npl_tf.traces.renaming import rename_programs

    models = list(filter(is_model, options.files))
    files = [file for file in options.files if file not in models]
    if len(models) > 1 or not files:
        raise InputError("give traces, and at most one model: npl outline FILE [DIR]")
    remembered = read_columns(models[0]) if models else None
    source = npl_tf.read_traces(*files, remembered=remembered, **logs.given(options))
    traces = common.with_progress(source)
    if options.apply or options.rename:
        if options.index or options.id:
            raise InputError("--apply and --rename write every trace; leave out --index and --id")
        if len(names := dict(options.rename)) < len(options.rename):
            raise InputError("--rename gives one program two new names")
        traces = apply_outline(options.apply, traces) if options.apply else traces
        logs.emit(rename_programs(traces, names) if names else traces, options.out, source)
        return
    if options.out and ending(options.out) in TRACE_ENDINGS:
        raise InputError(f"{options.out} would be read as traces; name an outline *.txt")
    chosen = _chosen(traces, options) if options.index or options.id else enumerate(traces)
    if models:
        numbers, others = itertools.tee(chosen)
        given = (without_model_labels(trace) for _, trace in others)
        parsed = npl_tf.annotate(common.open_for_traces(models[0]), given)
        chosen = zip((number for number, _ in numbers), parsed, strict=True)
    lines = outline_lines(chosen)
    if options.out:
        write_lines(options.out, lines)
    else:
        sys.stdout.buffer.writelines(lines)
        sys.stdout.flush()


def _chosen(traces: Iterable[Trace], options: argparse.Namespace) -> Iterable[tuple[int, Trace]]:
    wanted = {("index", number) for number in options.index} | {("id", one) for one in options.id}
    missing, chosen = set(wanted), []
    for number, trace in enumerate(traces):
        keys = {("index", number), ("id", "id" in trace.extras and str(trace.extras["id"]))}
        if keys & wanted:
            missing -= keys
            chosen.append((number, trace))
    for key, value in missing:
        raise InputError(f"there is no trace with {key} {value!r}")
    return chosen
