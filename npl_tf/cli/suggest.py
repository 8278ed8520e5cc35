"""List a few short traces that cover a log, to annotate first. It needs no model."""

import argparse

from npl_tf.cli import common, logs
from npl_tf.files.text import printable
from npl_tf.traces.coverage import suggest


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help=logs.FILES_HELP)
    parser.add_argument(
        "--most", type=common.at_least(1), default=5, metavar="N", help="list at most N traces"
    )
    logs.add_arguments(parser)


def main(options: argparse.Namespace) -> None:
    traces = common.with_progress(logs.read(options.files, options))
    if not (found := suggest(traces, options.most)):
        common.say("the annotated traces cover the log already")
        return
    print("index  operations  covered  trace")
    for number, trace, covered in found:
        print(f"{number:5}  {len(trace.operations):10}  {covered:7.1%}  {printable(trace.name)}")
    indices = " ".join(str(suggestion.number) for suggestion in found)
    common.say(f"to annotate them, give `npl outline` the same input and --index {indices}")
