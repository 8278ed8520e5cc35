"""What several subcommands share."""

import argparse
import inspect
import runpy
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

import npl_tf
from npl_tf.errors import InputError
from npl_tf.run_folder import RunFolder

if TYPE_CHECKING:
    from npl_tf.model import NPL
    from npl_tf.tasks import Task
    from npl_tf.traces.trace import Trace

TASK_NAMES = ("addition", "expression")
TASK_HELP = f"{', '.join(TASK_NAMES)}, or a .py file that defines a Task"
MODEL_HELP = "a folder that `npl train` wrote, or a .keras file"
NOT_LEARNED = 3  # an exit status


def printable(text: str) -> str:
    """One line, in which a user's names cannot act as terminal controls."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def say(message: str) -> None:
    """Writes to stderr, around any progress bar. Only results go to stdout."""
    tqdm.write(printable(message), file=sys.stderr)


def at_least(smallest: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if int(text) < smallest:
            raise argparse.ArgumentTypeError(f"must be at least {smallest}, got {text}")
        return int(text)

    return whole_number


def add_data_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data-seed", type=at_least(0), default=0, metavar="N", help="which draw of the data"
    )
    parser.add_argument("--traces", type=at_least(1), metavar="N", help="a task's training traces")
    parser.add_argument(
        "--annotated", type=at_least(0), metavar="K", help="how many of them show their calls"
    )


def add_size_argument(parser: Any, meaning: str) -> None:
    parser.add_argument(
        "--size", "--digits", "--depth", type=at_least(0), metavar="N", help=meaning
    )


def add_task_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--task", metavar="FILE.py", help="the model's task, if it is your own")


def is_task(name: str) -> bool:
    return name in TASK_NAMES or name.endswith(".py")


def find_task(name: str) -> "Task":
    """A built-in task, or the one that a Python file defines. This runs that file."""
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


def open_model(path: str) -> tuple["NPL", dict[str, Any]]:
    """A model and the record of its training."""
    record = RunFolder(path).read_record()
    model = npl_tf.load(path)
    if record.get("verdict") == "not learned":
        say(f"warning: the model in {path} did not learn its training data")
    return model, record


def task_of(model: "NPL", task_file: str | None) -> "Task":
    """A run folder never names code to run, so a user's own task must be given each time."""
    if task_file:
        return find_task(task_file)
    for task in map(find_task, TASK_NAMES):
        if task.spec == model.spec:
            return task
    raise InputError(
        "this model is not of a built-in task; use it on a trace file with `npl eval DIR FILE`, "
        "or name its task with --task FILE.py"
    )


def with_progress(traces: Iterable["Trace"]) -> Iterable["Trace"]:
    return tqdm(traces, unit=" traces", delay=2, leave=False, disable=None)


def require_other_file(out: str | None, source: str) -> None:
    if out and Path(out).exists() and Path(source).exists() and Path(out).samefile(source):
        raise InputError(f"--out would replace the input {source}; name another file")


def emit_traces(traces: Iterable["Trace"], path: str | None) -> None:
    from npl_tf.traces.files import to_line, write_traces

    if path:
        write_traces(path, traces)
    else:
        sys.stdout.buffer.writelines(map(to_line, traces))
        sys.stdout.flush()
