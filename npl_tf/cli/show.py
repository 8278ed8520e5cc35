"""Draw a trace's call tree as a timeline, or a call graph, to PNG, SVG or Chrome's JSON."""

import argparse
import collections
import itertools
from collections.abc import Iterable
from pathlib import Path

import npl_tf
from npl_tf.cli import common, logs
from npl_tf.cli.overwriting import is_model
from npl_tf.errors import InputError
from npl_tf.files.lines import ending
from npl_tf.runs.config import read_calls
from npl_tf.traces.authorship import is_person_labelled
from npl_tf.traces.formats import files_in
from npl_tf.traces.trace import Trace
from npl_tf.traces.trees import build_tree


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("first", metavar="DIR|FILE", help="a model alone gives the call graph that it learned")
    add("files", nargs="*", metavar="FILE", help=f"{logs.FILES_HELP}; DIR parses flat traces")
    add("--out", required=True, metavar="PICTURE", help="a .png, .svg or Chrome trace .json file")
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--id", help="draw the trace with this id, not the first")
    which.add_argument("--index", type=common.at_least(0), metavar="N", help="or the Nth, from 0")
    which.add_argument("--graph", action="store_true", help="draw the call graph of all traces")
    logs.add_arguments(parser)


def main(options: argparse.Namespace) -> None:
    from npl_tf import plots
    from npl_tf.plots.canvas import label
    from npl_tf.traces.calls import count_calls
    from npl_tf.traces.records import tree_of

    first, is_chrome = Path(options.first), ending(options.out) == ".json"
    has_model = is_model(first) or (first.is_dir() and files_in(first) == [first])
    files = options.files if has_model else [options.first, *options.files]
    if is_chrome and (options.graph or not files):
        raise InputError("a call graph is a picture; give --out a .png or .svg file")
    if not files:
        edges = read_calls(options.first)
        if edges is None or options.id is not None or options.index is not None:
            raise InputError(f"give a file of traces to draw: npl show {options.first} FILE")
        counts = collections.Counter({tuple(edge): count for *edge, count in edges})
        plots.save_call_graph(counts, options.out, "calls in the training traces")
        return
    model = common.open_for_traces(options.first) if has_model else None
    traces: Iterable[Trace] = logs.read(files, options, model)
    file = str(traces)
    if options.id is not None or options.index is not None or not (options.graph or is_chrome):
        traces = [_choose(traces, options)]
    if model:
        traces = npl_tf.annotate(model, traces)
    if is_chrome:
        npl_tf.write_chrome_trace(options.out, traces)
        return
    if options.graph:
        runs = ((trace.program, tree) for trace in traces if (tree := tree_of(trace)) is not None)
        if not (counts := count_calls(runs)):
            raise InputError(f"{file} has no call tree; parse it with a model: npl show DIR FILE")
        plots.save_call_graph(counts, options.out, f"calls in {Path(file).name}")
        return
    (trace,) = traces
    if model and "error" in trace.extras:
        raise InputError(trace.extras["error"])
    title = label(str(trace.extras.get("id", trace.name)), 60)
    if (tree := tree_of(trace)) is None:
        title += ", partly annotated" if trace.marks else ", flat"
        tree = build_tree(trace, trace.marks)
    elif not is_person_labelled(trace):
        title += ", model-labelled"
        if "confidence" in trace.extras:
            title += f" with confidence {trace.extras['confidence']:.3f}"
    plots.save_timeline(trace.program, tree, options.out, title)


def _choose(traces: Iterable[Trace], options: argparse.Namespace) -> Trace:
    if options.id is None:
        wanted, found = f"index {options.index}", itertools.islice(traces, options.index, None)
    else:
        matches = (t for t in traces if "id" in t.extras and str(t.extras["id"]) == options.id)
        wanted, found = f"id {options.id!r}", itertools.islice(matches, 1)
    if (trace := next(found, None)) is None:
        raise InputError(f"{traces} has no trace with {wanted}")
    return trace
