"""The parts of run.py that time the `npl` command, with its start-up and compiling."""

import json
import statistics
import sys
from pathlib import Path

from timing import NPL, measure, report

DRAW = ("--data-seed", 11)  # no default was chosen on it
MEMORY_TASKS = ("copy", "qa", "execute")


def command(what: str, *words: object, check: bool = True) -> str:
    done = measure(*NPL, *words, check=check)
    report(f"npl {what}", seconds=done.seconds, megabytes=done.megabytes)
    return done.out


def addition_run(folder: Path) -> Path:
    if not (folder / "addition/model.keras").exists():
        command("train addition", "train", "addition", "--out", folder / "addition")
    return folder / "addition"


def addition_export(folder: Path) -> Path:
    return Path(command("export", "export", addition_run(folder), folder / "models").strip())


def write_sums(path: Path, traces: int, *options: object) -> Path:
    measure(
        *NPL, "data", "addition", "--traces", traces, *DRAW, *options, "--out", path, "--overwrite"
    )
    return path


def small_inputs(folder: Path) -> None:
    run, file = addition_run(folder), write_sums(folder / "ten.jsonl", 10, "--annotated", 0)
    command("--help", "--help")
    rivals: dict[str, list[object]] = {
        "import tensorflow": [sys.executable, "-c", "import tensorflow"],
        "npl run, 48 + 25": [*NPL, "run", run, 48, 25],
        "npl parse, 10 traces": [*NPL, "parse", run, file],
    }
    rounds = [[measure(*words) for words in rivals.values()] for _ in range(3)]
    medians = [statistics.median(one.seconds for one in runs) for runs in zip(*rounds, strict=True)]
    for what, seconds, last in zip(rivals, medians, rounds[-1], strict=True):
        ratio = round(seconds / medians[0], 2)
        report(what, seconds=seconds, megabytes=last.megabytes, against_import=ratio)
    scores = command("eval, 100 sums of 1,000 digits", "eval", run, "--digits", 1000, "--json")
    report("its scores", **json.loads(scores))
    command("show, a flat trace", "show", run, file, "--out", folder / "trace.png")
    command("check", "check", "addition")


def files(folder: Path) -> None:
    run, file = addition_run(folder), folder / "traces.jsonl"
    flat = ("--traces", 1, "--annotated", 0)
    inputs: dict[str, tuple[object, ...]] = {
        "3,000 traces": ("--traces", 3_000),
        "30,000 traces": ("--traces", 30_000),
        "one trace of 1,500 digits": (*flat, "--digits", 1_500),
        "one trace of 15,000 digits": (*flat, "--digits", 15_000),
    }
    for name, options in inputs.items():
        command(f"data, {name}", "data", "addition", *options, *DRAW, "--out", file, "--overwrite")
        scores = json.loads(command(f"eval, {name}", "eval", run, file, "--json"))
        report("its scores", all_operations=file.read_bytes().count(b'"op":'), **scores)
        command(
            f"parse, {name}", "parse", run, file, "--out", folder / "parsed.jsonl", "--overwrite"
        )
        if name == "30,000 traces":
            train(name, file)


def long_traces(folder: Path) -> None:
    """A sum of 800 digits is over 5,000 operations."""
    short = write_sums(folder / "short.jsonl", 160).read_bytes()
    long = write_sums(folder / "long.jsonl", 8, "--digits", 800, "--annotated", 2).read_bytes()
    (folder / "mixed.jsonl").write_bytes(short + b"".join(long.splitlines(keepends=True)[1:4]))
    train("160 short traces", folder / "short.jsonl")
    train("those and 3 of 5,000 operations", folder / "mixed.jsonl")
    train("8 traces of 5,000 operations", folder / "long.jsonl")


def train(name: str, file: Path) -> None:
    """One round of the default length at most."""
    run = file.with_suffix("")
    words = "train", file, "--steps", 2400, "--out", run, "--overwrite"
    command(f"train, {name}", *words, check=False)
    report("its verdict", verdict=json.loads((run / "run.json").read_text())["verdict"])


def memory_models(folder: Path) -> None:
    for task in MEMORY_TASKS:
        run, words = folder / task, ("--steps", 300, "--overwrite")
        command(f"memory train {task}, 300 steps", "memory", "train", task, "--out", run, *words)
        command(f"memory eval, 1,000 of {task}", "memory", "eval", run)
        command(f"export, {task}", "export", run, folder / f"{task}-models", "--force")
    (folder / "story.txt").write_text("Mary went to the garden.\nMary took the milk.\n")
    command("memory ask", "memory", "ask", folder / "qa", folder / "story.txt", "Where is Mary?")
