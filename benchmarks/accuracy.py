"""Trains with default settings for each seed, and scores each model on unseen inputs.

    python benchmarks/accuracy.py addition-10 addition-1 addition-draws expression babyai
    python benchmarks/accuracy.py files --train TRAIN.jsonl --test TEST.jsonl
    python benchmarks/accuracy.py babi-1 babi-2 babi-3 --babi FOLDER

Everything goes through the `npl` command. One JSON line is printed a run.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from timing import NPL, measure

BABYAI = [sys.executable, Path(__file__).parents[1] / "examples" / "babyai.py"]
MEMORY = [*NPL, "memory"]
CURRICULA = ("baseline", "naive", "mix", "combined")

Figures = dict[str, Any]
Trial = Callable[[Path, int, argparse.Namespace], Figures]


def scores(run: Path, *options: object, command: Sequence[str] = NPL) -> Figures:
    """With the network's own scores too, if a script acts."""
    found = json.loads(measure(*command, "eval", run, *options, "--json").out)
    if found.get("engine") == "script":
        found["network"] = scores(run, *options, "--engine", "network")
    return found


def train(run: Path, source: object, *options: object, command: Sequence[str] = NPL) -> Figures:
    done = measure(*command, "train", source, "--out", run, *options, check=False)
    record = json.loads((run / "run.json").read_text())
    return {
        "verdict": record["verdict"],
        "steps": record["steps"],
        "seconds": round(done.seconds),
        "megabytes": done.megabytes,
    }


def addition(*options: object) -> Trial:
    def trial(run: Path, seed: int, _: argparse.Namespace) -> Figures:
        return train(run, "addition", *options, seed) | scores(run, "--digits", 1000)

    return trial


def addition_draw(run: Path, seed: int, options: argparse.Namespace) -> Figures:
    import npl_tf

    problems = npl_tf.Addition().draw(seed, 160)["train"]
    totals = {total for problem in problems for total in problem.column_totals()}
    return {"column_totals": len(totals), **addition("--data-seed")(run, seed, options)}


def expression(run: Path, seed: int, _: argparse.Namespace) -> Figures:
    trained = train(run, "expression", "--seed", seed)
    return trained | scores(run, "--depth", 200)


def nanocraft(task: str, traces: int, annotated: int) -> Trial:
    def trial(run: Path, seed: int, _: argparse.Namespace) -> Figures:
        trained = train(run, task, "--traces", traces, "--annotated", annotated, "--seed", seed)
        return trained | scores(run, "--count", 500)

    return trial


def files(run: Path, seed: int, options: argparse.Namespace) -> Figures:
    return train(run, options.train, "--seed", seed) | scores(run, options.test)


def babyai(run: Path, seed: int, _: argparse.Namespace) -> Figures:
    demos = run.with_name("babyai.jsonl")
    measure(*BABYAI, "record", demos)
    return train(run, demos, "--seed", seed) | json.loads(measure(*BABYAI, "judge", run).out)


def memory(task: str, *options: object, lengths: Sequence[int] = ()) -> Trial:
    def trial(run: Path, seed: int, _: argparse.Namespace) -> Figures:
        figures = train(run, task, *options, "--seed", seed, command=MEMORY)
        others = {f"length_{n}": scores(run, "--length", n, command=MEMORY) for n in lengths}
        return figures | scores(run, command=MEMORY) | others

    return trial


def babi(number: int) -> Trial:
    def trial(run: Path, seed: int, options: argparse.Namespace) -> Figures:
        (data,), (test,) = (options.babi.glob(f"qa{number}_*_{n}.txt") for n in ("train", "test"))
        trained = train(run, "qa", "--data", data, "--seed", seed, command=MEMORY)
        return trained | scores(run, test, command=MEMORY)

    return trial


def curricula(run: Path, seed: int, options: argparse.Namespace) -> Figures:
    runs = {name: run / name for name in CURRICULA}
    trials = {name: memory("sort", "--steps", 3000, "--curriculum", name) for name in runs}
    figures = {name: trial(runs[name], seed, options) for name, trial in trials.items()}
    if seed == 0:
        measure(*MEMORY, "show", *runs.values(), "--out", options.plot)
    return figures


SUITES: dict[str, tuple[Trial, int]] = {
    "addition-10": (addition("--seed"), 10),
    "addition-1": (addition("--annotated", 1, "--seed"), 10),
    "addition-draws": (addition_draw, 10),
    "expression": (expression, 10),
    "nanocraft-16": (nanocraft("nanocraft", 64, 16), 5),
    "nanocraft-4": (nanocraft("nanocraft", 256, 4), 5),
    "nanocraft-partial": (nanocraft("nanocraft-partial", 64, 16), 5),
    "files": (files, 5),
    "babyai": (babyai, 5),
    "copy": (memory("copy", lengths=[80]), 5),
    "recall": (memory("recall", lengths=[2]), 3),
    "repeat-copy": (memory("repeat-copy", lengths=[10]), 3),
    **{task: (memory(task), 3) for task in ("sort", "execute-addition")},
    "repeat-copy-lstm": (memory("repeat-copy", "--model", "lstm", lengths=[10]), 3),
    "sort-lstm": (memory("sort", "--model", "lstm"), 1),
    "copy-lstm": (memory("copy", "--model", "lstm", lengths=[80]), 1),
    "recall-lstm": (memory("recall", "--model", "lstm"), 1),
    "qa": (memory("qa"), 1),
    **{f"babi-{number}": (babi(number), 3) for number in (1, 2, 3)},
    **{task: (memory(task), 1) for task in ("execute", "execute-memorise")},
    "curricula": (curricula, 3),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suites", nargs="+", choices=SUITES)
    parser.add_argument("--train", help="the trace file that the suite `files` trains on")
    parser.add_argument("--test", help="the trace file that it replays")
    parser.add_argument("--babi", type=Path, help="the folder of the bAbI files")
    parser.add_argument("--plot", default="curricula.png", help="where `curricula` draws")
    parser.add_argument("--seeds", type=int, help="in place of each suite's own number")
    options = parser.parse_args()
    for suite in options.suites:
        trial, num_seeds = SUITES[suite]
        for seed in range(options.seeds or num_seeds):
            with tempfile.TemporaryDirectory() as folder:
                result = trial(Path(folder) / "run", seed, options)
            print(json.dumps({"suite": suite, "seed": seed, **result}), flush=True)


if __name__ == "__main__":
    main()
