"""Write a table or an XES file as the traces that the other commands would read from it."""

import argparse

from npl_tf.cli import common, logs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", metavar="LOG", help=logs.FILES_HELP)
    add("--out", metavar="FILE", help="write here, not to stdout; .csv gives a table to label")
    add("--overwrite", action="store_true", help="replace FILE if it exists")
    logs.add_arguments(parser)


def main(options: argparse.Namespace) -> None:
    source = logs.read(options.files, options)
    if logs.wants_table(options.out, source) and not source.logs[0].columns.nested:
        source.logs[0].write(options.out)
    else:
        logs.emit(common.with_progress(source), options.out, source)
