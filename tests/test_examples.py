"""The README's commands and code, and the examples folder."""

import dataclasses
import re
import shlex
import shutil
from pathlib import Path

import babyai
import pytest
from helpers import README_TRAINING, fit, npl

import npl_tf
from npl_tf.memory import SimulatedWorld, evaluate

ROOT = Path(__file__).parents[1]


def blocks(path, language):
    return re.findall(f"```{language}\n(.*?)```", (ROOT / path).read_text("utf-8"), re.DOTALL)


@pytest.fixture
def brief_training(monkeypatch):
    """Where a script acts, the network's steps change no answer."""
    brief = dataclasses.replace(npl_tf.DEFAULT, warm_up_steps=100, harden_steps=100)
    monkeypatch.setattr(npl_tf, "DEFAULT", brief)
    monkeypatch.setitem(npl_tf.Recipe.__init__.__kwdefaults__, "preset", brief)


@pytest.mark.long
def test_the_readmes_python_example(brief_training, tmp_path, monkeypatch, capsys):
    (code,) = blocks("README.md", "python")
    assert len(code.splitlines()) <= 15
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
    exec(code, {})
    assert capsys.readouterr().out.splitlines()[-1] == "done 1" + "0" * 1000
    assert npl_tf.load(tmp_path / "addition.keras").spec == npl_tf.Addition().spec


def test_the_readmes_commands(addition_run, brief_training, tmp_path, monkeypatch):
    """The fixture has run the first `npl train` line already."""
    monkeypatch.chdir(tmp_path)
    lines = [line for block in blocks("README.md", "sh") for line in block.splitlines()]
    commands = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("npl ")]
    assert len(commands) > 5
    commands.remove(README_TRAINING)
    shutil.copytree(ROOT / "examples", "examples")
    shutil.copytree(addition_run[0], README_TRAINING[-1])
    for words in commands:
        result = npl(*words)
        assert result.status == 0, (words, result.err)
        assert "warning" not in result.err, words
        if "train" in words[:2]:
            assert result.out.startswith("learned"), words
        if words[0] == "explain":
            assert [result.out] == blocks("README.md", "text")


@pytest.mark.long
def test_a_task_of_ones_own_works_from_its_file(tmp_path):
    task, run = ROOT / "examples/reverse_task.py", tmp_path / "run"
    assert npl("check", task).out == "reverse: ok\n"
    assert (
        npl("train", task, "--out", run, "--traces", 24, "--annotated", 24, "--steps", 400).status
        == 0
    )
    assert npl("run", run, "--task", task, "badcafe").out == "efacdab\n"
    assert "--task" in npl("run", run, "badcafe").err


@pytest.mark.long
def test_babyai_is_recorded_learned_and_judged(tmp_path):
    babyai.record(tmp_path / "babyai.jsonl", annotated=16, flat=112)
    traces = list(npl_tf.read_traces(tmp_path / "babyai.jsonl"))
    assert [trace.annotated for trace in traces] == [True] * 16 + [False] * 112
    episode = babyai.Episode(0)
    for operation in traces[0].operations:
        episode.perform(operation.name)
    assert episode.solved
    calls = [action.name for action in traces[0].actions if action.kind == npl_tf.call("").kind]
    assert calls[0] == "GoNextTo"
    assert calls[-3:] == ["Pickup", "GoNextToPutNext", "Drop"]
    preset = dataclasses.replace(
        npl_tf.DEFAULT.with_steps(480), lattice_steps=0, steps_per_epoch=60
    )
    recipe = npl_tf.Recipe(*npl_tf.prepare(traces), preset=preset)
    unseen = range(babyai.FIRST_UNSEEN_SEED, babyai.FIRST_UNSEEN_SEED + 30)
    model = fit(recipe)
    assert babyai.judge(model, unseen) > 0.4
    model.set_weights([weight * 0 for weight in model.get_weights()])
    assert babyai.judge(model, unseen[:2]) == 0


@pytest.mark.long
def test_the_manuals_examples(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    variables = {}
    for code in blocks("docs/traces.md", "python") + blocks("docs/library.md", "python"):
        exec(code, variables)
    assert capsys.readouterr().out.splitlines()[-1].startswith("OPEN ()")
    (record,) = blocks("docs/traces.md", "json")
    Path("one.jsonl").write_text(record.replace("\n", ""))
    assert [trace.annotated for trace in npl_tf.read_traces("one.jsonl")] == [True]


@pytest.mark.long
def test_the_memory_models_example(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
    shortened = dataclasses.replace(SimulatedWorld.TRAINING, steps=300)
    monkeypatch.setattr(SimulatedWorld, "TRAINING", shortened)
    (code,) = blocks("docs/memory.md", "python")
    variables = {}
    exec(code, variables)
    assert "('office', [1, 0])" in capsys.readouterr().out
    assert evaluate(variables["model"], variables["test"])["solved"] > 0.6  # chance is 1 in 6
