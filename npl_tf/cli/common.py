"""What several subcommands share."""

import argparse
import json
import sys
from collections.abc import Callable, Iterable, Mapping
from types import ModuleType
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

import npl_tf
from npl_tf.errors import InputError
from npl_tf.files.text import printable

if TYPE_CHECKING:
    from npl_tf.decoding.lazy import Model
    from npl_tf.model.npl import NPL
    from npl_tf.traces.trace import Trace

MODEL_HELP = "a folder that `npl train` wrote, or a .keras file"
NOT_LEARNED = 3  # an exit status


def say(message: str) -> None:
    """Writes to stderr, around any progress bar. Only results go to stdout."""
    tqdm.write(printable(message), file=sys.stderr)


def print_scores(scores: Mapping[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(scores))
        return
    width = max(11, *map(len, scores))
    for name, value in scores.items():
        print(f"{name:<{width}} {'-' if value is None else round(value, 6)}")


def add_commands(parser: argparse.ArgumentParser, modules: Mapping[str, ModuleType]) -> None:
    """Each module has `add_arguments`, and either `main` or commands of its own."""
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, module in modules.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(main=getattr(module, "main", None))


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
    add_settings_argument(parser)


def add_settings_argument(
    parser: argparse.ArgumentParser, example: str = "grid=8 for nanocraft"
) -> None:
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help=f"a setting of the task, such as {example}",
    )


def add_size_argument(parser: Any, meaning: str) -> None:
    parser.add_argument(
        "--size", "--digits", "--depth", type=at_least(0), metavar="N", help=meaning
    )


def add_task_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--task", metavar="FILE.py", help="the model's task, if it is your own")


def open_model(path: str) -> tuple[NPL, dict[str, Any]]:
    model, record = open_any_model(path)
    if not isinstance(model, npl_tf.NPL):
        raise InputError(f"{path} is a memory model; use it with `npl memory`")
    return model, record


def open_for_traces(path: str) -> Model:
    """The model, which starts without TensorFlow if it has a script."""
    from npl_tf.decoding.lazy import LazyModel
    from npl_tf.runs.config import read_script

    try:
        stored = read_script(path)
    except InputError:  # it has no script, or `open_model` says what is wrong
        return open_model(path)[0]

    def load() -> NPL:
        from npl_tf.runs.models import load_quietly

        return load_quietly(path)

    return LazyModel(stored.spec, stored.script, load, stored.assessment)


def open_any_model(path: str) -> tuple[Any, dict[str, Any]]:
    """A model, and what it knows of its training: the `settings` that chose its data."""
    model = npl_tf.load(path)
    return model, {"settings": model.assessment.data} if model.assessment else {}


def with_progress(traces: Iterable[Trace]) -> Iterable[Trace]:
    return tqdm(traces, unit=" traces", delay=2, leave=False, disable=None)


def emit_traces(traces: Iterable[Trace], path: str | None) -> None:
    from npl_tf.traces.files import to_line, write_traces

    if path:
        write_traces(path, traces)
    else:
        sys.stdout.buffer.writelines(map(to_line, traces))
        sys.stdout.flush()
