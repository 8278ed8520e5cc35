"""Score a model on new problems of its task, or on a file of traces."""

import argparse
import dataclasses
from typing import TYPE_CHECKING, Any

import npl_tf
from npl_tf.cli import common, logs, tasks
from npl_tf.errors import InputError
from npl_tf.files.text import printable

if TYPE_CHECKING:
    from npl_tf.model.npl import NPL

_MOST_NAMED = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="DIR", help=common.MODEL_HELP)
    add("files", nargs="*", metavar="FILE", help=f"in place of new problems, {logs.FILES_HELP}")
    common.add_size_argument(parser, "the size of the new problems")
    add("--count", type=common.at_least(1), metavar="N", help="how many of them (default 100)")
    add("--seed", type=common.at_least(0), default=0, metavar="N", help="which draw of them")
    add("--json", action="store_true", help="print one JSON object")
    common.add_task_argument(parser)
    tasks.add_engine_argument(parser)
    logs.add_arguments(parser)


def main(options: argparse.Namespace) -> None:
    if options.files and (options.size is not None or options.count):
        raise InputError("give a file of traces, or a size and count of new problems, not both")
    if options.files:
        model = common.open_for_traces(options.model)
        traces = common.with_progress(logs.read(options.files, options, model))
        evaluation = npl_tf.evaluate_traces(model, traces, engine=options.engine)
        for cause in evaluation.unreadable:
            common.say(f"failed: {cause}")
        for cause in evaluation.unsure[:_MOST_NAMED]:
            common.say(f"unsure: {cause}")
        results = {
            **dataclasses.asdict(evaluation.scores),
            "unreadable": len(evaluation.unreadable),
            "unsure": len(evaluation.unsure),
            "span_f1": evaluation.spans.f1,
        }
        programs = evaluation.spans.by_program()
        results |= {"programs": programs} if options.json else {}
        notes = [*map(_program_line, programs.items()), *evaluation.divergences]
    else:
        model, record = common.open_model(options.model)
        results, notes = _on_new_problems(options, model, record), []
    if options.json:
        results["engine"] = "script" if model.script_for(options.engine) else "network"
    common.print_scores(results, options.json)
    for note in () if options.json else notes:
        print(printable(note))


def _program_line(item: tuple[str, dict[str, Any]]) -> str:
    name, scores = item
    shown = ("-" if scores[k] is None else f"{scores[k]:.3f}" for k in ("precision", "recall"))
    return "precision {:<5}  recall {:<5}  of {:>6,} calls of {}".format(
        *shown, scores["calls"], name
    )


def _on_new_problems(
    options: argparse.Namespace, model: NPL, record: dict[str, Any]
) -> dict[str, Any]:
    from npl_tf.tasks.demonstrations import unseen_problems

    task, settings = tasks.task_of(model, options.task, record), record.get("settings", {})
    size = task.test_sizes[-1] if options.size is None else options.size
    problems = unseen_problems(
        task,
        size,
        options.count or 100,
        seed=options.seed,
        data_seed=settings.get("data_seed", 0),
        traces=settings.get("traces"),
    )
    scores = npl_tf.evaluate_task(model, task, problems, engine=options.engine)
    return {task.size_name: size, "count": len(problems), **scores}
