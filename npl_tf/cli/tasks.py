"""Finds the task that a command names, or that a model was trained on."""

import argparse
import dataclasses
import inspect
import runpy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from npl_tf.errors import InputError
from npl_tf.scripts.engines import ENGINES

if TYPE_CHECKING:
    from npl_tf.model.npl import NPL
    from npl_tf.tasks import Task

TASK_NAMES = ("addition", "expression", "nanocraft", "nanocraft-partial")
TASK_HELP = f"{', '.join(TASK_NAMES)}, or a .py file that defines a Task"

_BOOLEANS = {"true": True, "false": False}


def add_engine_argument(parser: argparse.ArgumentParser) -> None:
    meaning = "what acts; by default the script, if the model has one"
    parser.add_argument("--engine", choices=ENGINES, help=meaning)


def is_task(name: str) -> bool:
    return name in TASK_NAMES or name.endswith(".py")


def find_task(name: str, settings: Sequence[str] = ()) -> Task:
    """A built-in task, or the one that a Python file defines. This runs that file."""
    return configure(_load(name), settings)


def task_of(model: NPL, task_file: str | None, record: Mapping[str, Any]) -> Task:
    """A run folder never names code to run, so a user's own task must be given each time."""
    from npl_tf.tasks import built_in_task

    task = _load(task_file) if task_file else built_in_task(model.spec)
    if task is None:
        raise InputError(
            "this model is not of a built-in task; use it on a trace file with "
            "`npl eval DIR FILE`, or name its task with --task FILE.py"
        )
    return configure(task, record.get("settings", {}).get("set") or ())


def configure(task: Any, settings: Sequence[str]) -> Any:
    """A task's settings are its fields, if it is a dataclass."""
    fields = dataclasses.fields(task) if dataclasses.is_dataclass(task) else ()
    kinds, changes = {field.name: type(getattr(task, field.name)) for field in fields}, {}
    for setting in settings:
        key, _, text = setting.partition("=")
        if key not in kinds:
            known = ", ".join(kinds) or "none"
            raise InputError(f"the task {task.name} has no setting {key!r}; it has {known}")
        try:
            changes[key] = _BOOLEANS[text.lower()] if kinds[key] is bool else kinds[key](text)
        except KeyError, ValueError:
            raise InputError(
                f"{key} takes a value like {getattr(task, key)}, got {text!r}"
            ) from None
    return dataclasses.replace(task, **changes) if changes else task


def _load(name: str) -> Task:
    if name not in TASK_NAMES and not (is_task(name) and Path(name).is_file()):
        raise InputError(f"there is no task {name!r}; use {TASK_HELP}")
    from npl_tf.tasks import BUILT_IN, Task

    if name in BUILT_IN:
        return BUILT_IN[name]
    module = "npl_user_task"
    defined = runpy.run_path(name, run_name=module).values()
    classes = {
        c for c in defined if inspect.isclass(c) and issubclass(c, Task) and c.__module__ == module
    }
    if len(classes) != 1:
        raise InputError(f"{name} must define exactly one subclass of Task, not {len(classes)}")
    (task,) = classes
    missing = [
        *task.__abstractmethods__,
        *(key for key in ("name", "spec") if not hasattr(task, key)),
    ]
    if missing:
        raise InputError(f"{name}: {task.__name__} lacks {', '.join(sorted(missing))}")
    return task()
