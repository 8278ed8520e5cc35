"""Train a memory model on one of its tasks."""

import argparse
import dataclasses
from typing import TYPE_CHECKING, Any

from npl_tf.cli import common, fitting, tasks
from npl_tf.cli.memory import shared
from npl_tf.errors import InputError
from npl_tf.runs.folder import RunFolder

if TYPE_CHECKING:
    from npl_tf.memory.tasks.task import MemoryTask, Training

# Each option for the model: its keyword, and the models that have it.
_SIZES = {
    "controller": ("controller", {"ntm"}),
    "heads": ("heads", {"ntm"}),
    "memory_rows": ("memory_rows", {"ntm"}),
    "layers": ("num_layers", {"ntm", "lstm"}),
    "units": ("units", {"ntm", "lstm", "memory network"}),
    "hops": ("hops", {"memory network"}),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, count = parser.add_argument, common.at_least(1)
    add("task", choices=shared.TASK_NAMES, metavar="TASK", help=", ".join(shared.TASK_NAMES))
    fitting.add_run_arguments(parser)
    add("--data", metavar="FILE", help="for qa: questions in the bAbI format")
    add("--model", choices=["ntm", "lstm"], help="lstm is the NTM's baseline, on the same budget")
    add("--curriculum", choices=["baseline", "naive", "mix", "combined"], help="see the manual")
    add("--preset", choices=["default", "paper"], default="default", help="task and model sizes")
    shared.add_level_arguments(parser)
    common.add_settings_argument(parser, "reverse=true for execute-memorise")
    add("--batch-size", type=count, metavar="N", help="examples a step")
    add("--controller", choices=["feedforward", "lstm"], help="of an NTM")
    add("--heads", type=count, metavar="N", help="an NTM's read heads, and its write heads")
    add("--layers", type=count, metavar="N", help="of an LSTM or a controller")
    add("--units", type=count, metavar="N", help="the size of each layer or embedding")
    add("--hops", type=count, metavar="N", help="for qa: the most facts to retrieve")


def main(options: argparse.Namespace) -> None:
    folder, sizes = RunFolder(options.out), _sizes(options)
    with fitting.claiming(folder, options.overwrite):
        _train(options, folder, sizes)


def _train(options: argparse.Namespace, folder: RunFolder, sizes: dict[str, Any]) -> None:
    from npl_tf.memory.recipe import MemoryRecipe

    task = _task(options)
    training = _training(options, task, sizes)
    recipe = MemoryRecipe(task, training, seed=options.seed, checkpoint=folder.checkpoint)
    model: Any = recipe.build_model()
    hops = f" and {model.hops} hops" if options.task == "qa" else ""
    common.say(f"training a {type(model).__name__} with {model.count_params():,} weights{hops}")
    fitting.fit(model, recipe, folder, "solved")
    scores, verdict = recipe.validation, model.assessment.verdict
    facts: dict[str, Any] = {"task": task.get_config(), "curriculum": training.curriculum}
    facts |= {"verdict": verdict, "steps": recipe.steps_done, "validation": scores}
    fitting.save(model, recipe, options, facts)
    print(
        f"{verdict} after {recipe.steps_done:,} steps\nvalidation: {scores['solved']:.1%} solved, "
        f"{scores['accuracy']:.2%} of {model.PARTS} right\nmodel: {folder.model}"
    )


def _sizes(options: argparse.Namespace) -> dict[str, Any]:
    """Needs no TensorFlow, so that these mistakes are reported at once."""
    has_ntm = options.task in shared.BIT_TASKS
    if options.model and not has_ntm:
        raise InputError(f"--model is for the tasks {', '.join(shared.BIT_TASKS)}")
    if options.data and options.task != "qa":
        raise InputError("--data is for the task qa; the others make their own examples")
    if options.data and (options.set or options.curriculum or shared.level_changes(options)):
        raise InputError(
            "--set, --curriculum and --length are not for --data; a file is used whole"
        )
    kind = options.model or {"qa": "memory network"}.get(options.task, "ntm" if has_ntm else "lstm")
    sizes = {}
    for name, (keyword, kinds) in _SIZES.items():
        if (value := getattr(options, name)) is not None:
            if kind not in kinds:
                raise InputError(f"--{name.replace('_', '-')} does not apply to the {kind}")
            sizes[keyword] = value
    return sizes


def _task(options: argparse.Namespace) -> MemoryTask:
    from npl_tf.memory import QuestionFile

    if options.data:
        return QuestionFile(options.data)
    task = shared.new_task(options.task)
    if options.preset == "paper":
        task = dataclasses.replace(task, **task.PAPER)
    changes = [f"{name}={value}" for name, value in shared.level_changes(options).items()]
    return tasks.configure(task, [*options.set, *changes])


def _training(options: argparse.Namespace, task: MemoryTask, sizes: dict[str, Any]) -> Training:
    paper = options.preset == "paper"
    model = task.PAPER_MODEL if paper else task.TRAINING.model
    if options.model == "lstm":
        model = {"baseline": True, **({"units": 256, "num_layers": 3} if paper else {})}
    names = ("steps", "batch_size", "learning_rate", "curriculum")
    changes = {name: value for name in names if (value := getattr(options, name)) is not None}
    if options.steps:
        changes["rounds"] = 1
    return dataclasses.replace(task.TRAINING, **changes, model={**model, **sizes})
