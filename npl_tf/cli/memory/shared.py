"""What the memory models' commands share."""

import argparse
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from npl_tf.cli import common
from npl_tf.errors import InputError

if TYPE_CHECKING:
    from npl_tf.memory.curriculum import Level
    from npl_tf.memory.tasks.task import MemoryTask

BIT_TASKS = ("copy", "repeat-copy", "recall", "sort")
TASK_NAMES = (*BIT_TASKS, "qa", "execute", "execute-addition", "execute-memorise")
MODEL_HELP = "a folder that `npl memory train` wrote, or a .keras file"

_LEVEL_HELP = {
    "length": "vectors, items, sentences or digits",
    "repeats": "of repeat-copy",
    "nesting": "of execute",
}


def add_level_arguments(parser: argparse.ArgumentParser) -> None:
    for name, meaning in _LEVEL_HELP.items():
        parser.add_argument(f"--{name}", type=common.at_least(1), metavar="N", help=meaning)
    parser.add_argument(
        "--memory-rows", type=common.at_least(1), metavar="N", help="the size of an NTM's memory"
    )


def add_problem_arguments(parser: argparse.ArgumentParser) -> None:
    add_level_arguments(parser)
    parser.add_argument(
        "--seed", type=common.at_least(0), default=0, metavar="N", help="which draw of problems"
    )
    parser.add_argument("--task", choices=TASK_NAMES, help="in place of the one that it trained on")


def level_changes(options: argparse.Namespace) -> dict[str, int]:
    return {name: value for name in _LEVEL_HELP if (value := getattr(options, name))}


def new_task(name: str, **settings: Any) -> Any:
    from npl_tf.memory import TASKS

    return TASKS[name](**settings)


def open_model(path: str, memory_rows: int | None = None) -> tuple[Any, dict[str, Any]]:
    model, record = common.open_any_model(path)
    if not hasattr(model, "judge"):
        raise InputError(f"{path} is not a memory model; use `npl eval`, `npl run` or `npl show`")
    if memory_rows:
        if not hasattr(model, "set_memory_rows"):
            raise InputError(f"--memory-rows is for a Neural Turing Machine, and {path} is not one")
        model.set_memory_rows(memory_rows)
    return model, record


def task_and_level(
    options: argparse.Namespace, record: Mapping[str, Any]
) -> tuple[MemoryTask, Level]:
    """Of the new problems that the options ask for."""
    described = record.get("settings", {}).get("task")
    if options.task and (not described or described["name"] != options.task):
        described = {"name": options.task}
    if not described:
        remedy = "give a file of questions" if record else "name it with --task"
        raise InputError(f"the model has no task on record to draw problems from; {remedy}")
    task = new_task(**described)
    return task, task.level(**level_changes(options))
