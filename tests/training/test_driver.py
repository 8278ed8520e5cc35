"""What every training run shares: best weights, checkpoints, and a folder of its own."""

import dataclasses
import shutil
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import (
    FORMAT_1,
    QUICK,
    assert_error,
    countdown,
    data_of,
    fit,
    npl,
    without_script,
    write_lines,
)

import npl_tf
from npl_tf import Recipe
from npl_tf.errors import TrainingError
from npl_tf.memory import Copy, MemoryRecipe
from npl_tf.runs.folder import RunFolder
from npl_tf.training.driver import Driver
from npl_tf.training.stages import plain_plan

DATA = data_of(countdown(2, True), *(countdown(n, False) for n in range(5)))


class Scripted(Driver):
    """Fits one weight to the number of the epoch, which it reaches in a step."""

    def __init__(self, scores, rounds=1, **options):
        plan = [e._replace(learning_rate=0.5) for e in plain_plan(1, len(scores) // rounds, rounds)]
        super().__init__(plan, 2, 0, **options)
        self.scores, self.starts = scores, []

    def new_model(self, round_index):
        start = keras.initializers.Constant(-round_index)
        layer = keras.layers.Dense(1, use_bias=False, kernel_initializer=start)
        return keras.Sequential([keras.Input((1,)), layer])

    def weight(self):
        return self.model.get_weights()[0].item()

    def draw(self):
        self.starts.append(self.weight())
        epoch = self.progress.epoch
        target = np.nan if self.scores[epoch] is None else epoch
        return lambda: iter([([[1.0]], [[target]])] * 2)

    def validate(self):
        return self.scores[self.progress.epoch - 1], {"weight": self.weight()}

    def fit(self):
        model = self.new_model(0)
        model.compile("sgd", "mse")
        self.run(model, self.dataset_of((tf.TensorSpec([1, 1]),) * 2).prefetch(16))
        return self


def test_worse_weights_are_rejected_in_any_round_and_reading_ahead_mixes_no_epochs():
    run = Scripted([0.1, 0.9, 0.9, 0.3, 0.8, 0.2], rounds=2).fit()
    assert [entry["weight"] for entry in run.progress.history] == [0, 1, 2, 3, 4, 5]
    assert run.starts == [0, 0, 1, -1, 3, 4]
    assert run.weight() == 2


def test_a_loss_that_is_not_finite_keeps_the_best_weights_and_the_checkpoint(tmp_path):
    run = Scripted([0.1, 0.9, 0.3, None], checkpoint=tmp_path / "checkpoint.npz")
    with pytest.raises(TrainingError, match="not finite after 8 steps"):
        run.fit()
    assert run.weight() == 1
    assert Scripted([0], checkpoint=run.checkpoint).progress.best_weights == [1]


@pytest.mark.parametrize("kind", ["traces", "memory"])
def test_the_command_saves_the_best_weights_of_a_run_that_diverges(kind, tmp_path, monkeypatch):
    def prepare(self, epoch):
        self.model.optimizer.learning_rate = np.nan if self.progress.epoch == 2 else 0.01

    monkeypatch.setattr(Driver, "prepare", prepare)
    words = ["train", write_lines(tmp_path / "demos.jsonl", countdown(3, True))]
    if kind == "memory":
        words = ["memory", "train", "copy", "--model", "lstm", "--units", 4, "--length", 2]
    run = tmp_path / "run"
    with without_script():
        assert_error(npl(*words, "--steps", 48, "--out", run), "not finite", "best.keras")
    assert {file.name for file in run.iterdir()} == {"best.keras", "checkpoint.npz"}
    model = npl_tf.load(run / "best.keras")
    assert model.assessment.verdict == "not learned"
    assert all(np.isfinite(weight).all() for weight in model.get_weights())


def test_a_busy_folder_is_refused_until_its_process_is_killed(tmp_path):
    code = "import sys; from npl_tf.runs.folder import RunFolder\n"
    code += "with RunFolder(sys.argv[1]).locked(): print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, tmp_path], **pipes) as other:
        other.stdout.readline()
        for words in (["train", "addition"], ["memory", "train", "copy"]):
            assert_error(npl(*words, "--out", tmp_path, "--overwrite"), "another training")
        other.kill()
    with RunFolder(tmp_path).locked():
        pass
    assert list(tmp_path.iterdir()) == []


def test_refused_input_leaves_no_folder(tmp_path):
    assert_error(npl("train", write_lines(tmp_path / "bad.jsonl", {}), "--out", tmp_path / "run"))
    assert not (tmp_path / "run").exists()


def test_checkpoints_of_format_1_resume(tmp_path):
    folder = shutil.copytree(FORMAT_1.with_name("format1-checkpoints"), tmp_path / "copy")
    recipe = Recipe(*DATA, preset=QUICK, checkpoint=folder / "npl.npz")
    assert recipe.steps_done == 80
    assert int(fit(recipe).optimizer.iterations) == 100
    assert recipe.report.train.exact == 1
    model = {"baseline": True, "units": 4}
    training = dataclasses.replace(Copy.TRAINING, steps=20, rounds=2, model=model)
    recipe = MemoryRecipe(Copy(length=2), training, checkpoint=folder / "memory.npz")
    assert recipe.steps_done == 26
    assert int(fit(recipe).optimizer.iterations) == 20  # since its restart
    assert len(recipe.progress.history) == 20
