"""Trains with the whole recipe and without one part at a time, and scores the network alone.

    python benchmarks/ablation.py addition --without nothing losses
    python benchmarks/ablation.py nanocraft-4 --no-script --without nothing habits
    python benchmarks/ablation.py files --train TRAIN.jsonl --test TEST.jsonl

One JSON line is printed a run. Its `phases` show which parts the run reached at all.
"""

import argparse
import contextlib
import dataclasses
import functools
import importlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

from npl_tf.cli.environment import configure_tensorflow

configure_tensorflow()

import numpy as np
from timing import report

import npl_tf
from npl_tf.prior import style
from npl_tf.tasks import BUILT_IN
from npl_tf.tasks.demonstrations import make_examples, unseen_problems
from npl_tf.traces.preparation import Data
from npl_tf.training import Recipe, recipe
from npl_tf.training.pools import CallPool
from npl_tf.training.stages import STAGES, Phase

sys.path.append(str(Path(__file__).parents[1] / "examples"))

Judge = Callable[[npl_tf.NPL], dict[str, Any]]

# A task, its traces and annotated traces, and the size and number of its test problems.
TASKS = {
    "addition": ("addition", 160, 10, 1000, 100),
    "expression": ("expression", 126, 1, 200, 100),
    "nanocraft-16": ("nanocraft", 64, 16, 6, 500),
    "nanocraft-4": ("nanocraft", 256, 4, 6, 500),
    "nanocraft-partial": ("nanocraft-partial", 64, 16, 6, 500),
}

WITHOUT: dict[str, Any] = {
    "nothing": contextlib.nullcontext(),
    "losses": mock.patch.object(CallPool, "losses", lambda pool, _: np.ones(len(pool))),
    "habits": mock.patch.object(style, "habits_of", lambda _: []),
    "markers": mock.patch.object(recipe, "find_markers", lambda *_: []),
    "waiting": mock.patch.object(Recipe, "wants_detail", True),
    "smoothing": mock.patch.dict(STAGES, {Phase.SMOOTH: STAGES[Phase.HARDEN]}),
}


def replaying(tests: list[Any]) -> Judge:
    return lambda model: vars(npl_tf.evaluate_examples(model, tests, engine="network"))


def load(name: str, options: argparse.Namespace) -> tuple[Data, Judge]:
    if name == "files":
        data = npl_tf.prepare(npl_tf.read_traces(options.train))
        tests = map(npl_tf.Codec(data.spec).encode, npl_tf.read_traces(options.test))
        return data, replaying(list(tests))
    if name == "babyai":
        babyai = importlib.import_module("babyai")
        traces = [babyai.demonstrate(seed) for seed in range(512)]
        levels = range(babyai.FIRST_UNSEEN_SEED, babyai.FIRST_UNSEEN_SEED + 500)
        solved = functools.partial(babyai.judge, seeds=levels)
        return (
            npl_tf.prepare([*traces[:16], *(trace.flat() for trace in traces[16:])]),
            lambda model: {
                "solved": solved(model),
                "greedily": solved(model, sample_repeats=False),
            },
        )
    task_name, count, annotated, size, tested = TASKS[name]
    task = BUILT_IN[task_name]
    splits = npl_tf.make_splits(task, traces=count, annotated=annotated)
    problems = unseen_problems(task, size, tested, data_seed=0, traces=count)
    data = Data(task.spec, splits["train"], splits["validation"])
    return data, replaying(make_examples(task, problems, None))


def ablate(name: str, options: argparse.Namespace) -> None:
    data, judge = load(name, options)
    preset = npl_tf.DEFAULT
    if options.no_script:  # one round, so that no restart makes up for a part
        preset = dataclasses.replace(preset, rounds=1, model={"encoder": {"detail": False}})
    settings: dict[str, Any] = {"script": not options.no_script, "may_be_noisy": name not in TASKS}
    for part in options.without:
        model = None  # the seeds share its compiled programs
        for seed in range(options.seeds):
            with WITHOUT[part]:
                run = Recipe(*data, seed=seed, preset=preset, **settings)
                model = run.reuse_model(model) if model else run.build_model()
                run.run(model, run.dataset)
            phases = list(dict.fromkeys(entry["phase"] for entry in run.progress.history))
            figures = {"steps": run.steps_done, "phases": phases, **judge(model)}
            report(name, without=part, seed=seed, **figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("sets", nargs="+", choices=[*TASKS, "babyai", "files"])
    add("--without", nargs="+", choices=WITHOUT, default=list(WITHOUT))
    add("--no-script", action="store_true", help="as if no script explained the traces")
    add("--train", help="the trace file that the set `files` trains on")
    add("--test", help="the trace file that it replays")
    add("--seeds", type=int, default=3)
    options = parser.parse_args()
    for name in options.sets:
        ablate(name, options)


if __name__ == "__main__":
    main()
