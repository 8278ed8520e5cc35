"""Times the command and the library on small and large inputs. Run it on an idle machine.

    python benchmarks/scaling.py

One JSON line is printed a measurement. A command's time includes start-up and compilation.
"""

import argparse
import functools
import json
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from timing import NPL, best_seconds, measure

import npl_tf
from npl_tf.cli.environment import configure_tensorflow


def report(what: str, **figures: object) -> None:
    print(json.dumps({"what": what, **figures}), flush=True)


def command(what: str, *words: object) -> str:
    done = measure(*NPL, *words)
    report(what, seconds=done.seconds, megabytes=done.megabytes)
    return done.out


def library(run: Path, _: Path) -> None:
    model, task, rng = npl_tf.load(run), npl_tf.Addition(), np.random.default_rng(1)
    for digits in (1000, 10_000, 100_000):
        problem = task.sample(rng, digits, uneven=False)
        seconds = best_seconds(functools.partial(npl_tf.solve, model, task, [problem]))
        right = npl_tf.solve(model, task, [problem])[0].answer == task.solution(problem)
        report(f"solve, {digits} digits", seconds=round(seconds, 3), right=right)
    for worlds in (1, 256):
        executor, seen = npl_tf.Executor(model, worlds), [{"a": 1, "b": 2}] * worlds
        seconds = best_seconds(functools.partial(executor.step_all, seen), repeats=100)
        report(
            f"executor step, {worlds} worlds",
            ms=round(seconds * 1e3, 2),
            running=executor.status[0] is None,
        )


def parsing_accuracy(run: Path, folder: Path) -> None:
    """1,000 unseen traces: 100 at each of 10, 20, ... 100 digits."""
    # Imported late: a child's peak memory would count this process's TensorFlow.
    from npl_tf.tasks.demonstrations import demonstrate, unseen_problems

    task = npl_tf.Addition()
    problems = [p for n in range(10, 101, 10) for p in unseen_problems(task, n, 100, seed=1)]
    experts = list(map(npl_tf.Codec(task.spec).decode, demonstrate(task, problems)))
    npl_tf.write_traces(folder / "flat.jsonl", (trace.flat() for trace in experts))
    command(
        "parse, 1000 traces", "parse", run, folder / "flat.jsonl", "--out", folder / "parsed.jsonl"
    )
    pairs = zip(npl_tf.read_traces(folder / "parsed.jsonl"), experts, strict=True)
    report(
        "parsed trees that are the expert's", count=sum(a.actions == b.actions for a, b in pairs)
    )


def files(run: Path, folder: Path) -> None:
    inputs: dict[str, list[object]] = {
        "10,000 traces": ["--traces", 10_000],
        "100,000 traces": ["--traces", 100_000],
        "10,000 operations": ["--traces", 1, "--digits", 1_820, "--annotated", 0],
        "100,000 operations": ["--traces", 1, "--digits", 18_200, "--annotated", 0],
    }
    for name, options in inputs.items():
        file = folder / "traces.jsonl"
        command(f"data, {name}", "data", "addition", *options, "--out", file)
        report(f"size, {name}", operations=file.read_bytes().count(b'"op":'))
        report(
            f"scores, {name}", **json.loads(command(f"eval, {name}", "eval", run, file, "--json"))
        )
        command(f"parse, {name}", "parse", run, file, "--out", folder / "parsed.jsonl")
        if name == "100,000 traces":
            out = command(f"train, {name}", "train", file, "--out", folder / name)
            report(f"verdict, {name}", line=out.splitlines()[0])


PARTS: dict[str, Callable[[Path, Path], None]] = {
    "files": files,
    "library": library,
    "parsing": parsing_accuracy,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parts = parser.parse_args().parts
    configure_tensorflow()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        run = folder / "run"
        report("npl --help", seconds=round(best_seconds(lambda: measure(*NPL, "--help")), 2))
        command("train addition", "train", "addition", "--out", run)
        command("run 48 25", "run", run, 48, 25)
        command("eval, 100 sums of 1000 digits", "eval", run, "--digits", 1000)
        for part in parts:
            PARTS[part](run, folder)


if __name__ == "__main__":
    main()
