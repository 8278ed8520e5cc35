"""Measures scripts alone, without training a network: how right, how quiet and how fast they are.

    python benchmarks/scripts.py tasks algorithms speed
    python benchmarks/scripts.py files proposals advice --pairs TRAIN TEST [TRAIN TEST ...]

The search draws no random number, so only the data can vary. One JSON line is printed a result.
`alarms` counts the right runs that reported a doubt, and `silent` the wrong ones that did not.
"""

import argparse
import collections
import dataclasses
import importlib
import itertools
import random
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from timing import best_seconds, measure, report

import npl_tf
from npl_tf.proposals import propose
from npl_tf.scripts.interpreter import Interpreter, ScriptRun
from npl_tf.scripts.printing import explain, python_module
from npl_tf.scripts.replay import replay
from npl_tf.tasks import BUILT_IN
from npl_tf.tasks.demonstrations import make_examples, unseen_problems
from npl_tf.traces.calls import spans
from npl_tf.traces.trace import PUSH, Action, Trace

sys.path.append(str(Path(__file__).parents[1] / "examples" / "algorithms"))

# A task, its traces and annotated traces, and the size and number of its test problems.
TASKS = [
    ("addition", 160, 10, 1000, 100),
    ("addition", 160, 1, 1000, 100),
    ("expression", 126, 1, 200, 100),
    ("nanocraft", 64, 16, 6, 500),
    ("nanocraft-partial", 64, 16, 6, 500),
    ("nanocraft", 256, 4, 6, 500),
]
MOST_ADVICE = 8


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def training_traces(name: str, traces: int, annotated: int, seed: int = 0) -> list[Trace]:
    task = BUILT_IN[name]
    splits = npl_tf.make_splits(task, seed=seed, traces=traces, annotated=annotated)
    return list(map(npl_tf.Codec(task.spec).decode, splits["train"] + splits["validation"]))


def test_traces(name: str, size: int, count: int, traces: int, seed: int = 0) -> list[Trace]:
    problems = unseen_problems(BUILT_IN[name], size, count, data_seed=seed, traces=traces)
    examples = make_examples(BUILT_IN[name], problems, None)
    return list(map(npl_tf.Codec(BUILT_IN[name].spec).decode, examples))


def scores(script: npl_tf.Script | None, tests: Sequence[Trace]) -> dict[str, Any]:
    if script is None:
        return {"script": None}
    interpreter = Interpreter(script)
    runs = [replay(interpreter, trace, whole=False) for trace in tests]
    return {
        "of": len(runs),
        "exact": sum(run.outcome.exact for run in runs),
        "tree": sum(bool(run.outcome.tree) for run in runs),
        "alarms": sum(run.outcome.exact and bool(run.doubt) for run in runs),
        "silent": sum(not run.outcome.exact and not run.doubt for run in runs),
        "lines": sum(line[:1] not in "#" for line in explain(script).splitlines()),
    }


def task_draw(name: str, traces: int, annotated: int, size: int, count: int, seed: int) -> None:
    """While some trees are wrong, it annotates the traces that the search names, and goes on."""
    task, given = BUILT_IN[name], training_traces(name, traces, annotated, seed)
    problems = unseen_problems(task, size, count, data_seed=seed, traces=traces)
    while True:
        found, seconds = timed(npl_tf.induce, given)
        results: dict[str, Any] = {"tree": None}
        if found.script:
            model = npl_tf.NPL(task.spec, npl_tf.Limits(), script=found.script)
            results = npl_tf.evaluate_task(model, task, problems)
        what = f"{name}, {sum(trace.annotated for trace in given)} of {traces}"
        report(what, draw=seed, seconds=seconds, **results)
        named = [index for index in found.to_annotate if index < traces]
        if results["tree"] == 1 or not named:
            return
        experts = {one.name: one for one in training_traces(name, traces, traces, seed)}
        for index in named:
            given[index] = experts[given[index].name]


def tasks(options: argparse.Namespace) -> None:
    for setting, seed in itertools.product(TASKS, range(options.draws)):
        task_draw(*setting, seed)


def algorithms(options: argparse.Namespace) -> None:
    runner = importlib.import_module("runner")
    for name in ("quicksort", "topological_sort", "dijkstra"):
        algorithm = importlib.import_module(name).ALGORITHM
        for seed in range(options.draws):
            traces = runner.record(algorithm, seed=seed)
            found, seconds = timed(npl_tf.induce, traces)
            module: dict[str, Any] = {"__name__": "policy"}
            exec(python_module(found.script, npl_tf.infer_spec(traces)), module)
            executors = [module["Executor"]() for _ in range(5)]
            solved = runner.judge(algorithm, iter(executors).__next__, count=len(executors))
            unsure = sum(bool(executor.doubts[0]) for executor in executors)
            report(
                name, draw=seed, seconds=seconds, of=len(executors), solved=solved, unsure=unsure
            )


def pairs(options: argparse.Namespace) -> Iterator[tuple[str, list[Trace], list[Trace]]]:
    for train, test in zip(options.pairs[::2], options.pairs[1::2], strict=True):
        yield train, list(npl_tf.read_traces(train)), list(npl_tf.read_traces(test))


def files(options: argparse.Namespace) -> None:
    for name, train, tests in pairs(options):
        found, seconds = timed(npl_tf.induce, train)
        report(name, seconds=seconds, **scores(found.script, tests))


def stretches(actions: Sequence[Action]) -> list[tuple[int, int]]:
    calls = (span for span in spans("", actions) if span.action.kind == PUSH and span.level)
    return [(span.start, span.end) for span in calls if span.end > span.start]


def span_f1(found: Sequence[Sequence[Any]], wanted: Sequence[Sequence[Any]]) -> float:
    counts = [tuple(map(collections.Counter, pair)) for pair in zip(found, wanted, strict=True)]
    return 2 * sum((a & b).total() for a, b in counts) / sum((a + b).total() for a, b in counts)


def tasks_and_pairs(options: argparse.Namespace) -> Iterator[tuple[str, list[Trace], list[Trace]]]:
    for name, traces, annotated, size, count in TASKS:
        if annotated == BUILT_IN[name].num_annotated:
            tests = test_traces(name, size, count // 5, traces)
            yield name, training_traces(name, traces, traces), tests
    yield from pairs(options)


def advice(options: argparse.Namespace) -> None:
    """From flat traces, annotates the one that the product names, until it names none.

    The script of the set's own annotations stands in for the person.
    """
    for name, train, tests in tasks_and_pairs(options):
        trees, traces = npl_tf.induce(train).trees, [trace.flat() for trace in train]
        named: Sequence[int] = []
        right = []
        while named := named or [one.number for one in npl_tf.suggest(traces, 1)]:
            index = named[0]
            traces[index] = dataclasses.replace(traces[index], actions=trees[index], annotated=True)
            found = npl_tf.induce(traces)
            right.append(scores(found.script, tests).get("tree"))
            named = [one for one in found.to_annotate if not traces[one].annotated]
            if len(right) == MOST_ADVICE:
                break
        report(name, of=len(tests), right_trees_after_each=right)


def proposals(options: argparse.Namespace) -> None:
    """Names are ignored. `random` cuts each trace into as many pieces as it has true calls."""
    rng = random.Random(0)
    for name, train, tests in tasks_and_pairs(options):
        proposal, seconds = timed(propose, train)
        known = [pair for pair in zip(train, proposal.trees, strict=True) if pair[0].annotated]
        wanted, cuts = [stretches(trace.actions) for trace, _ in known], []
        for (trace, _), own in zip(known, wanted, strict=True):
            length = len(trace.operations)
            inner = rng.sample(range(1, length), max(min(len(own), length) - 1, 0))
            ends = [*sorted(inner), length] if own else []
            cuts.append(list(zip([0, *ends], ends, strict=False)))
        report(
            name,
            seconds=seconds,
            span_f1=span_f1([stretches(tree) for _, tree in known], wanted),
            random=span_f1(cuts, wanted),
            **scores(proposal.induction.script, [trace.flat() for trace in tests]),
            annotated_lines=scores(npl_tf.induce(train).script, []).get("lines"),
        )


def speed(_: argparse.Namespace) -> None:
    before = 0.0
    for count in (160, 1600, 16000):
        traces = training_traces("addition", count, 10)
        found, seconds = timed(npl_tf.induce, traces, spec := npl_tf.Addition().spec)
        report(f"induce, {count} sums", seconds=seconds, growth=before and seconds / before)
        before = seconds
    (long,) = test_traces("addition", 10_000, 1, 160)
    source = python_module(found.script, spec)
    module: dict[str, Any] = {"__name__": "policy"}
    exec(source, module)
    model = npl_tf.NPL(spec, npl_tf.Limits(), script=found.script)
    starts = {
        "the exported module": module["Executor"],
        "Executor": lambda: npl_tf.Executor(model),
        "the bare interpreter": lambda: ScriptRun(Interpreter(found.script), long.program),
    }
    for name, start in starts.items():
        seconds = best_seconds(lambda start=start: list(map(start().step, long.observations)))  # type: ignore[misc]
        report(name, microseconds_an_operation=1e6 * seconds / len(long.observations))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "policy.py").write_text(source, "utf-8")
        code = f"import sys, time; sys.path[0] = {folder!r}; t = time.perf_counter(); import policy"
        code += "; print(1e3 * (time.perf_counter() - t))"
        first, later = (float(measure(sys.executable, "-c", code).out) for _ in range(2))
        report("importing the module", first_milliseconds=first, milliseconds=later)


PARTS = {part.__name__: part for part in (tasks, algorithms, files, proposals, advice, speed)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="+", choices=PARTS)
    parser.add_argument("--pairs", nargs="*", default=[], help="training and test files, in turn")
    parser.add_argument("--draws", type=int, default=10, help="of each task's data")
    options = parser.parse_args()
    for part in options.parts:
        PARTS[part](options)


if __name__ == "__main__":
    main()
