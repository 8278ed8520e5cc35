"""Publish a model as the next version of a SavedModel for TF Serving."""

import argparse

import npl_tf
from npl_tf.cli import common
from npl_tf.errors import InputError
from npl_tf.runs.folder import RunFolder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="DIR", help=common.MODEL_HELP)
    add("versions", metavar="VERSIONS", help="the folder that the server watches")
    add("--force", action="store_true", help="publish even a model that did not learn its data")


def main(options: argparse.Namespace) -> None:
    if RunFolder(options.model).read_record().get("verdict") == "not learned" and not options.force:
        raise InputError(
            f"the model in {options.model} did not learn its training data, and a server would "
            "switch to it at once; add --force to publish it"
        )
    print(npl_tf.publish(common.open_any_model(options.model)[0], options.versions))
