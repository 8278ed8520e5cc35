"""Solve one problem with a trained model."""

import argparse
import sys
from collections.abc import Iterator

import npl_tf
from npl_tf.cli import common, tasks
from npl_tf.errors import InputError
from npl_tf.traces.trace import Action, outline


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="DIR", help=common.MODEL_HELP)
    add(
        "words",
        nargs="+",
        metavar="PROBLEM",
        help='such as 48 25, "(1+2)*3" or red wood 1 2 3 4; - reads stdin',
    )
    add("--trace", action="store_true", help="show the call tree before the answer")
    add("--max-steps", type=common.at_least(1), metavar="N", help="in place of the task's limit")
    add("--max-depth", type=common.at_least(1), metavar="N", help="the most frames on the stack")
    common.add_task_argument(parser)
    tasks.add_engine_argument(parser)


def main(options: argparse.Namespace) -> None:
    from npl_tf.tasks.fit import run_spec

    model, record = common.open_model(options.model)
    task = tasks.task_of(model, options.task, record)
    problem = task.parse(sys.stdin.read().split() if options.words == ["-"] else options.words)
    depth = {"max_depth": options.max_depth} if options.max_depth else {}
    (run,) = npl_tf.solve(
        model, task, [problem], max_steps=options.max_steps, engine=options.engine, **depth
    )

    def actions() -> Iterator[Action]:  # decoded only if someone reads them
        yield from npl_tf.Codec(run_spec(model.spec, task.spec)).decode_actions(run.actions)

    if options.trace:
        print("\n".join(outline(task.spec.programs[0].name, actions())))
    if run.doubt:
        common.say(f"warning: the run is unsure: {run.doubt}")
    if run.status == npl_tf.Status.UNKNOWN_ARGUMENT:
        raise InputError(
            f"no answer: after {len(run.actions):,} steps it needs an unknown argument; "
            "look at it with --trace"
        )
    if run.status != npl_tf.Status.DONE:
        flag = "--max-steps" if run.status == npl_tf.Status.OUT_OF_STEPS else "--max-depth"
        raise InputError(
            f"no answer: {run.status} after {len(run.actions):,} steps; "
            f"look at it with --trace, or raise {flag}"
        )
    print(task.describe(problem, actions(), run.answer))
