"""Print the program that a model learned, as code."""

import argparse
import sys

from npl_tf.cli import common


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="DIR", help=common.MODEL_HELP)
    add("--doubts", action="store_true", help="also show the cases that training left open")


def main(options: argparse.Namespace) -> None:
    from npl_tf.runs.config import read_script
    from npl_tf.scripts.printing import explain
    from npl_tf.traces.assessment import warning_of

    script, spec, assessment = read_script(options.model)
    if warning := warning_of(assessment):
        common.say(f"warning: {warning}")
    text, encoding = explain(script, spec, doubts=options.doubts), sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), end="")
