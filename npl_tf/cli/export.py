"""Publish a model as the next version of a SavedModel for TF Serving."""

import argparse

import npl_tf
from npl_tf.cli import common, tasks


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="DIR", help=common.MODEL_HELP)
    add("versions", metavar="VERSIONS", help="the folder that the server watches")
    add("--force", action="store_true", help="publish even a model that did not learn its data")
    common.add_task_argument(parser)
    tasks.add_engine_argument(parser)


def main(options: argparse.Namespace) -> None:
    model, record = (common.open_model if options.task else common.open_any_model)(options.model)
    task = tasks.task_of(model, options.task, record) if options.task else None
    settings = {"force": options.force, "engine": options.engine, "task": task}
    print(npl_tf.publish(model, options.versions, **settings))
