"""Train a model on a task, or on traces or logs."""

import argparse
import contextlib
import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any

import npl_tf
from npl_tf.cli import common, devices, fitting, logs, tasks
from npl_tf.errors import InputError
from npl_tf.runs.folder import DATA_SETTINGS, RunFolder

if TYPE_CHECKING:
    from npl_tf.traces.preparation import Data
    from npl_tf.training import Preset, Recipe


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, at_least = parser.add_argument, common.at_least
    add("source", metavar="TASK|FILE", help=f"{logs.FILES_HELP}; or {tasks.TASK_HELP}")
    add("more", nargs="*", metavar="FILE", help="more of them")
    fitting.add_run_arguments(parser)
    common.add_data_arguments(parser)
    add(
        "--kind",
        action="append",
        default=[],
        metavar="FIELD=KIND",
        help="read a file's field as a category or as a quantity",
    )
    add("--preset", choices=["default", "paper"], default="default", help="sizes and schedule")
    add("--devices", type=at_least(1), default=1, metavar="N", help="share each batch among N GPUs")
    add("--lattice", choices=["linear", "paper", "ctc"], help="in place of the preset's")
    add("--max-depth", type=at_least(1), metavar="L", help="the lattice's frames")
    add(
        "--max-transitions",
        type=at_least(0),
        metavar="S",
        help="the lattice's calls and returns between two operations",
    )
    logs.add_arguments(parser)


def main(options: argparse.Namespace) -> int:
    folder = RunFolder(options.out)
    _check_source(options)
    with contextlib.ExitStack() as stack:

        def claim() -> None:
            stack.enter_context(fitting.claiming(folder, options.overwrite))

        if not devices.is_cluster():  # at once, before TensorFlow is imported
            claim()
        strategy = devices.strategy_of(options.devices)
        if devices.is_cluster():
            devices.check_on_chief(strategy, claim)
        return _train(options, folder, strategy)


def _train(options: argparse.Namespace, folder: RunFolder, strategy: Any) -> int:
    data, options.columns = _read_data(options)
    with strategy.scope():
        recipe = npl_tf.Recipe(
            *data,
            seed=options.seed,
            preset=_preset(options),
            max_depth=options.max_depth,
            max_transitions=options.max_transitions,
            checkpoint=folder.checkpoint,
            may_be_noisy=not tasks.is_task(options.source),
            data_settings={key: getattr(options, key) for key in (*DATA_SETTINGS, "columns")},
        )
        _describe(recipe, inferred=not tasks.is_task(options.source))
        model: Any = recipe.build_model()
    with devices.reporting_lost_workers():
        fitting.fit(model, recipe, folder, "exact")
    report = recipe.report
    assert report is not None  # the callbacks set it
    if not recipe.is_chief:
        return common.NOT_LEARNED if report.verdict == "not learned" else 0
    calls = model.assessment.data["calls"]
    fitting.save(model, recipe, options, {"calls": calls, **dataclasses.asdict(report)})
    if report.verdict == "not learned":
        for line in [*report.advice, *[f"parsing: {report.parsing}"] * bool(report.parsing)]:
            common.say(line)
        remedy = "; leave out --steps" if options.steps and not report.conflict else ""
        common.say(
            f"npl: error: training failed{remedy}. The model and its curves are in {folder.path} "
            "to look at"
        )
        return common.NOT_LEARNED
    print(f"{report}\nmodel: {folder.model}")
    return 0


def _check_source(options: argparse.Namespace) -> None:
    """Needs no TensorFlow, so that these mistakes are reported at once."""
    if tasks.is_task(options.source):
        if options.kind:
            raise InputError("--kind is for trace files; a task's Spec says its kinds")
        if options.more or logs.given(options):
            raise InputError("a task makes its own traces, so give it no file and no column")
    elif not Path(options.source).exists():
        raise InputError(f"{options.source} is neither a file nor a task ({tasks.TASK_HELP})")
    elif options.traces is not None or options.annotated is not None or options.set:
        raise InputError("--traces, --annotated and --set are for tasks; a file is used whole")
    elif not all("=" in kind for kind in options.kind):
        raise InputError("--kind takes FIELD=category or FIELD=quantity")


def _read_data(options: argparse.Namespace) -> tuple[Data, dict[str, Any]]:
    """The data, and how its logs were read."""
    from npl_tf.traces.preparation import Data, prepare

    if tasks.is_task(options.source):
        task = tasks.find_task(options.source, options.set)
        splits = npl_tf.make_splits(
            task, seed=options.data_seed, traces=options.traces, annotated=options.annotated
        )
        return Data(task.spec, splits["train"], splits["validation"]), {}
    kinds = dict(kind.rsplit("=", 1) for kind in options.kind)
    traces = logs.read([options.source, *options.more], options)
    columns = {key: value for log in traces.logs[::-1] for key, value in log.settings.items()}
    return prepare(traces, kinds=kinds, seed=options.data_seed), columns


def _preset(options: argparse.Namespace) -> Preset:
    preset = npl_tf.PAPER if options.preset == "paper" else npl_tf.DEFAULT
    if options.learning_rate is not None:
        preset = dataclasses.replace(preset, learning_rate=options.learning_rate)
    if options.lattice:
        preset = dataclasses.replace(preset, model={**preset.model, "lattice": options.lattice})
    return preset.with_steps(options.steps) if options.steps else preset


def _describe(recipe: Recipe, inferred: bool) -> None:
    from npl_tf.traces.examples import is_finished

    for line in str(recipe.spec).splitlines() if inferred else ():
        common.say(line)
    annotated = 0 if recipe.proposed else sum(bool(e["annotated"]) for e in recipe.train)
    common.say(
        f"training on {annotated:,} annotated and {len(recipe.train) - annotated:,} flat traces, "
        f"validating on {len(recipe.validation):,}"
    )
    if cut_off := sum(not is_finished(e) for e in (*recipe.train, *recipe.validation)):
        common.say(f"{cut_off:,} flat traces are cut off, and teach nothing about stopping")
    common.say(f"lattice limits: {recipe.limits}")
