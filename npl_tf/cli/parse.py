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


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="DIR", help=common.MODEL_HELP)
    add("files", nargs="+", metavar="FILE", help=logs.FILES_HELP)
    add("--out", metavar="FILE", help="write here, not to stdout; .csv gives a log back labelled")
    add("--overwrite", action="store_true", help="replace that file if it exists")
    add("--reparse", action="store_true", help="replace the trees of annotated traces too")
    add(
        "--least-sure",
        type=common.at_least(1),
        metavar="N",
        help="print the N traces most worth annotating, in place of the traces",
    )
    tasks.add_engine_argument(parser)
    logs.add_arguments(parser)


def main(options: argparse.Namespace) -> None:
    model, _ = common.open_model(options.model)
    source = logs.read(options.files, options, model)
    flat: collections.deque[bool] = collections.deque()
    doubts: list[tuple[float, str]] = []

    def read() -> Iterator["Trace"]:
        for trace in common.with_progress(source):
            flat.append(options.reparse or not trace.annotated or "confidence" in trace.extras)
            yield trace

    def parsed() -> Iterator["Trace"]:
        for trace in npl_tf.annotate(model, read(), reparse=options.reparse, engine=options.engine):
            if "error" in trace.extras:
                common.say(f"failed: {trace.extras['error']}")
            if flat.popleft() and options.least_sure:
                doubts.append((trace.extras.get("confidence", 0.0), trace.name))
            yield trace

    if options.out or not options.least_sure:
        logs.emit(parsed(), options.out, source)
    else:
        collections.deque(parsed(), maxlen=0)
    for confidence, name in heapq.nsmallest(options.least_sure or 0, doubts, lambda pair: pair[0]):
        print(f"{confidence:.6f}\t{printable(name)}")
