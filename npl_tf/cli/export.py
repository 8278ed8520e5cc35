"""Publish a model as the next version of a SavedModel for TF Serving."""

import argparse

import npl_tf
from npl_tf.cli import common


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="DIR", help=common.MODEL_HELP)
    add("versions", metavar="VERSIONS", help="the folder that the server watches")
    add("--force", action="store_true", help="publish even a model that did not learn its data")


def main(options: argparse.Namespace) -> None:
    model, _ = common.open_any_model(options.model)
    print(npl_tf.publish(model, options.versions, force=options.force))
