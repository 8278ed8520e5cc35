"""Write a file's traces back with their most likely call trees."""

import argparse
import collections
import heapq
from collections.abc import Iterator
from typing import TYPE_CHECKING

import npl_tf
from npl_tf.cli import common, logs, tasks
from npl_tf.files.text import printable

if TYPE_CHECKING:
    from npl_tf.traces.trace import Trace

_MOST_NAMED = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="DIR", help=common.MODEL_HELP)
    add("files", nargs="+", metavar="FILE", help=logs.FILES_HELP)
    add("--out", metavar="FILE", help="write here, not to stdout; .csv gives a log back labelled")
    add("--overwrite", action="store_true", help="replace that file if it exists")
    add("--reparse", action="store_true", help="replace the trees that a model labelled too")
    add(
        "--least-sure",
        type=common.at_least(1),
        metavar="N",
        help="print the N traces most worth annotating, in place of the traces",
    )
    tasks.add_engine_argument(parser)
    logs.add_arguments(parser)


def main(options: argparse.Namespace) -> None:
    from npl_tf.traces.spans import doubt

    model = common.open_for_traces(options.model)
    source = logs.read(options.files, options, model)
    doubts: list[tuple[float, str]] = []
    unknown: collections.Counter[str] = collections.Counter()
    marked = 0

    def parsed() -> Iterator[Trace]:
        nonlocal marked
        traces = common.with_progress(source)
        for trace in npl_tf.annotate(model, traces, reparse=options.reparse, engine=options.engine):
            if "error" in trace.extras:
                common.say(f"failed: {trace.extras['error']}")
            unknown.update(trace.extras.get("unknown", ()))
            marked += "unknown" in trace.extras
            if options.least_sure and (errors := doubt(trace)) is not None:
                doubts.append((errors, trace.name))
            yield trace

    if options.out or not options.least_sure:
        logs.emit(parsed(), options.out, source)
    else:
        collections.deque(parsed(), maxlen=0)
    if marked:
        common.say(f"{marked:,} traces use something new to the model; they are parsed and marked")
    for what, count in unknown.most_common(_MOST_NAMED):
        common.say(f"  {what}, in {count:,}")
    for errors, name in heapq.nlargest(options.least_sure or 0, doubts, lambda pair: pair[0]):
        print(f"{errors:.6f}\t{printable(name)}")
