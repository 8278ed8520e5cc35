"""Publish a model as a SavedModel for TF Serving, or its script as a Python module."""

import argparse

import npl_tf
from npl_tf.cli import common, tasks
from npl_tf.errors import InputError
from npl_tf.files.writing import replacing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="DIR", help=common.MODEL_HELP)
    add("versions", nargs="?", metavar="VERSIONS", help="the folder that the server watches")
    add("--python", metavar="FILE.py", help="write the script here, as a module of its own")
    add("--overwrite", action="store_true", help="replace that file if it exists")
    add("--force", action="store_true", help="publish even a model that did not learn its data")
    common.add_task_argument(parser)
    tasks.add_engine_argument(parser)


def main(options: argparse.Namespace) -> None:
    if bool(options.versions) == bool(options.python):
        raise InputError("give either the folder VERSIONS or --python FILE.py")
    if options.python:
        _write_module(options)
        return
    model, record = (common.open_model if options.task else common.open_any_model)(options.model)
    task = tasks.task_of(model, options.task, record) if options.task else None
    settings = {"force": options.force, "engine": options.engine, "task": task}
    print(npl_tf.publish(model, options.versions, **settings))


def _write_module(options: argparse.Namespace) -> None:
    from npl_tf.runs.config import read_script
    from npl_tf.scripts.printing import python_module
    from npl_tf.traces.assessment import require_learned, warning_of

    if options.task or options.engine == "network":
        raise InputError("a Python module holds the script alone; leave out --task and --engine")
    script, spec, assessment = read_script(options.model)
    if not options.force:
        require_learned(assessment)
    if warning := warning_of(assessment):
        common.say(f"warning: {warning}")
    with replacing(options.python) as file:
        file.write_text(python_module(script, spec), encoding="utf-8")
