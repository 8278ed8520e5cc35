"""The main job, through the command, on a whole default training run."""

import json
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from helpers import assert_error, npl, read_lines, write_lines

import npl_tf
from npl_tf.tasks.demonstrations import demonstrate, unseen_problems

ENGINES = pytest.mark.parametrize("engine", ["script", "network"])


def test_training_learns_and_keeps_its_streams_clean(addition_run):
    folder, result = addition_run
    assert result.status == 0, result.err
    *_, last = history = json.loads((folder / "run.json").read_text())["history"]
    exact_after = next(entry["steps"] for entry in history if entry["val_exact"] == 1)
    assert last["steps"] == max(2 * exact_after, 1000) < 2000
    assert result.out.startswith(f"learned after {last['steps']:,} steps")
    assert "100%|" in result.err
    assert not [
        word for word in ("WARNING", "oneDNN", "cuda", ".cc:", ".py:") if word in result.err
    ]
    assert {file.name for file in folder.iterdir()} == {"model.keras", "run.json", "curves.png"}


@ENGINES
def test_it_adds_1000_digits_with_the_experts_tree(addition_run, engine):
    options = ["--engine", "network"] * (engine == "network")
    result = npl("eval", addition_run[0], "--digits", 1000, "--count", 16, "--json", *options)
    scores = {"solved": 1.0, "exact": 1.0, "tree": 1.0, "unsure": 0, "engine": engine}
    assert result.json == {"digits": 1000, "count": 16, **scores}


@ENGINES
def test_awkward_sums(adder, engine):
    task = npl_tf.Addition()
    pairs = [
        ("0", "0"),
        ("007", "3"),
        ("1001", "1001"),
        ("5", "5"),
        ("9" * 500, "1"),
        ("2", "86" * 300),
    ]
    runs = npl_tf.solve(adder, task, [task.parse(pair) for pair in pairs], engine=engine)
    assert [run.answer for run in runs] == [str(int(a) + int(b)) for a, b in pairs]


def test_run_prints_the_sum_or_the_tree_too(addition_run):
    assert npl("run", addition_run[0], 48, 25) == (0, "73\n", "")
    lines = npl("run", addition_run[0], 48, 25, "--trace").out.splitlines()
    assert lines[:4] + lines[-1:] == ["ADD", "  ADD1", "    WRITE(out, 3)", "    CARRY", "73"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["4x", "25"], "digits 0 to 9"),
        (["-4", "25"], "digits 0 to 9"),
        (["48"], "two operands"),
        (["48", "25", "--max-steps", "5"], "out of steps"),
        (["48", "25", "--max-depth", "2"], "stack overflow"),
    ],
)
def test_run_gives_no_answer_to_bad_input(addition_run, words, cause):
    assert_error(npl("run", addition_run[0], *words), cause)


def test_a_missing_or_damaged_model(addition_run, tmp_path):
    assert_error(npl("run", tmp_path / "nowhere", 1, 2), "no model", "npl train")
    model = shutil.copytree(addition_run[0], tmp_path / "copy") / "model.keras"
    whole = model.read_bytes()
    middle = len(whole) // 2
    flipped = whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :]
    for damaged in (b"", whole[:middle], flipped):
        model.write_bytes(damaged)
        assert_error(npl("run", model.parent, 1, 2), "damaged", "train again")


def test_a_model_of_a_later_format_says_so(addition_run, tmp_path):
    with (
        zipfile.ZipFile(addition_run[0] / "model.keras") as source,
        zipfile.ZipFile(tmp_path / "model.keras", "w") as target,
    ):
        for name in source.namelist():
            target.writestr(
                name, source.read(name).replace(b'"format_version": 2', b'"format_version": 3')
            )
    assert_error(npl("run", tmp_path, 1, 2), "format version 3", "upgrade")


def test_training_never_overwrites_unasked(addition_run):
    before = (addition_run[0] / "model.keras").read_bytes()
    assert_error(npl("train", "addition", "--out", addition_run[0]), "--overwrite")
    assert (addition_run[0] / "model.keras").read_bytes() == before


@ENGINES
def test_parsed_trees_are_the_experts(adder, engine):
    task = npl_tf.Addition()
    experts = demonstrate(task, [p for n in (1, 7, 15) for p in unseen_problems(task, n, 20)])
    for found, expert in zip(npl_tf.parse(adder, experts, engine=engine), experts, strict=True):
        np.testing.assert_array_equal(found.example["actions"], expert["actions"])
        assert found.confidence > 0.99


@ENGINES
def test_eval_replays_a_file_and_shows_where_it_diverges(addition_run, engine, tmp_path):
    records = read_lines(npl("data", "addition", "--digits", 2, "--traces", 4).out)
    total = sum("op" in step for record in records for step in record["steps"])
    lost = sum("op" in step for step in records[2]["steps"])
    records[0]["steps"][1]["args"][1] ^= 1
    records[1]["steps"][0]["call"] = "CARRY"
    records[2]["steps"][0]["obs"]["mood"] = "odd"
    file = write_lines(tmp_path / "traces.jsonl", *records)
    result = npl("eval", addition_run[0], file, "--json", "--engine", engine)
    assert result.status == 0
    scores = result.json
    assert 0 < scores.pop("span_f1") < 1
    # Of nine calls of ADD1, one is labelled CARRY, and two are in the unreadable trace.
    assert scores.pop("programs")["ADD1"] == {"precision": 6 / 7, "recall": 6 / 8, "calls": 8}
    assert scores == {
        "count": 4,
        "exact": 0.5,
        "tree": 0.25,
        "operations": (total - lost - 1) / total,
        "unreadable": 1,
        "unsure": 0,
        "engine": engine,
    }
    assert "line 3" in result.err
    assert "unknown field 'mood'" in result.err
    first, second = npl("eval", addition_run[0], file, "--engine", engine).out.splitlines()[-2:]
    assert "line 1" in first
    assert "step 2: expected WRITE(out" in first
    assert second.endswith("step 1: expected CARRY, the model did ADD1")


def test_help_imports_no_tensorflow():
    script = (
        "import sys, npl_tf.cli as c\ntry: c.main(['npl', '-h'])\nfinally: print([*sys.modules])"
    )
    out = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert "train" in out
    assert "'tensorflow'" not in out
    assert "'numpy'" not in out


def test_a_bare_model_works_as_its_folder_does(addition_run, tmp_path):
    bare = shutil.copy(addition_run[0] / "model.keras", tmp_path / "bare.keras")
    assert npl("run", bare, 48, 25) == (0, "73\n", "")
    assert npl("show", bare, "--out", tmp_path / "graph.svg").status == 0
    assessment = npl_tf.load(bare).assessment
    assert (assessment.verdict, assessment.scores["validation"]["exact"]) == ("learned", 1)


def test_the_record_holds_the_call_graph(addition_run):
    record = json.loads((addition_run[0] / "run.json").read_text())
    calls = {(caller, callee) for caller, kind, callee, _ in record["calls"] if kind == 2}
    assert calls == {("ADD", "ADD1"), ("ADD1", "CARRY"), ("ADD1", "LSHIFT")}
