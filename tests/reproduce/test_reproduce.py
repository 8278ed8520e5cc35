"""The baselines, and the experiments that compare them with NPL."""

import json
import multiprocessing
import os
import time

import keras
import numpy as np
import pytest
from helpers import SPEC, assert_error, npl, random_example

import npl_tf
from npl_tf import Addition, Limits, NanoCraft, baselines
from npl_tf.errors import TrainingError
from npl_tf.files.writing import write_record
from npl_tf.reproduce import experiments
from npl_tf.reproduce.experiments import Protocol, Setting, plan, tuning_candidates
from npl_tf.reproduce.objectives import enumerated_loss
from npl_tf.reproduce.runner import Runner
from npl_tf.reproduce.statistics import summarise
from npl_tf.reproduce.trainers import preset_of, trainer_of
from npl_tf.tasks.addition import Sum
from npl_tf.traces.examples import make_batch
from npl_tf.traces.trace import PUSH


def test_the_policy_baselines_examples():
    train = npl_tf.make_splits(Addition(), traces=20, annotated=3)["train"]
    assert len(baselines.annotated_only(train)) == 3
    flat = baselines.without_calls(train)
    assert len(flat) == 20
    assert all(e["annotated"] and PUSH not in e["actions"][:, 0] for e in flat)


def test_sequences_score_their_answers_alone_and_unknown_tokens_never_match():
    known, unknown = (baselines.seq2seq(Addition(), Sum(a, "1")) for a in ("11", "22"))
    inputs, targets = baselines.Tokens([known]).encode([known, unknown])
    assert inputs[..., 0].tolist() == [[1, 1, 2, 1, 2, 1, 3], [3, 3, 2, 1, 2, 3, 0]]
    assert targets.tolist() == [[-1] * 4 + [1, 3, 2], [-1] * 4 + [3, 4, 2]]
    steps = baselines.seq2seq(NanoCraft(), NanoCraft().parse(["red wood 0 0 2 2 0,1"]))
    assert [str(token) for token in steps.outputs[:2]] == ["MOVE(right)", "MOVE(down)"]


def test_s2s_easy_learns_and_survives_saving(tmp_path):
    setting = Setting("addition", "s2s-easy", 320, 0, (5,), 50, steps=600)
    trainer = trainer_of(setting)
    assert trainer.run(preset_of(setting), 0)["test"]["5"]["operations"] > 0.9
    trainer.model.save(tmp_path / "model.keras")
    loaded, arrays = keras.saving.load_model(tmp_path / "model.keras"), trainer.arrays["5"]
    assert loaded.accuracy(*arrays) == trainer.model.accuracy(*arrays)


def test_a_reused_model_trains_as_a_new_one():
    setting = Setting("expression", "flat-lstm", 6, 0, (), 0, steps=8)
    trainer = trainer_of(setting)
    weights = []
    for seed in (0, 1, 0):
        trainer.run(preset_of(setting), seed)
        weights.append(np.concatenate([w.ravel() for w in trainer.model.get_weights()]))
    assert np.array_equal(weights[0], weights[2])
    assert not np.array_equal(weights[0], weights[1])


def test_enumeration_equals_the_papers_lattice_when_the_stack_is_ignored():
    model = npl_tf.NPL(SPEC, Limits(depth=3, steps_per_operation=2.0), lattice="paper")
    for weight in model.controller.weights:
        if weight.name in ("embedding_kernel", "recurrent_kernel_0"):
            weight.assign(weight * 0)
        if weight.name == "input_bias":  # shuts the forget gate
            weight.assign(np.repeat([0, -50, 0, 0], 64))
    example = random_example("OOO)", annotated=False)
    (expected,) = model.flat_losses(make_batch([example], 1, 4)).numpy()
    assert enumerated_loss(model, example, model.num_steps(4)) == pytest.approx(expected, rel=1e-5)


def test_selection_goes_by_validation_and_a_bootstrap_needs_25_seeds():
    few = summarise([1.0, 0.2, 0.96, 0.4], [0.5, 0.9, 0.9, 0.1])
    assert [few[key] for key in ("selected", "succeeded", "bootstrap")] == [0.2, 0.5, None]
    assert few["median"] == pytest.approx(0.68)
    assert summarise([1.0] * 24, [1.0] * 24)["bootstrap"] is None
    # A subset of 25 holds the one good seed of 100 with probability 0.22.
    bootstrap = summarise([1.0] + [0.0] * 99, [1.0] + [0.0] * 99)["bootstrap"]
    assert bootstrap["mean"] == pytest.approx(1 - 0.99**25, abs=0.1)
    assert bootstrap["deviation"] == pytest.approx(0.42, abs=0.1)


def test_the_papers_protocol():
    protocol = Protocol(paper=True, preset="paper")
    figure5, figure7 = plan("figure5", protocol), plan("figure7", protocol)
    assert (figure5.seeds, figure7.seeds) == (10, 100)
    assert {16, 32, 64, 128, 256} <= {p.x for p in figure5.points if p.series == "NPL-256"}
    assert preset_of(figure7.points[0].setting) == npl_tf.PAPER


@pytest.mark.parametrize("name", experiments.NAMES)
@pytest.mark.parametrize("protocol", [Protocol(), Protocol(quick=True), Protocol(paper=True)])
def test_every_setting_has_a_plan_and_baselines_tune_on_other_data(name, protocol):
    for setting in {point.setting for point in plan(name, protocol).points}:
        assert preset_of(setting).plan()[-1].check
        assert all(c.data_seed != setting.data_seed for c in tuning_candidates(setting, protocol))


def test_a_baseline_gets_the_rate_that_validates_best(tmp_path):
    """Every result is on disk already, so nothing trains."""
    runner, protocol = Runner(tmp_path, Protocol(seeds=1), 1), Protocol()
    (tmp_path / "runs").mkdir()
    for setting in {point.setting for point in plan("expression", protocol).points}:
        rated = [setting._replace(rate=r, decay=d) for r, d in experiments.CANDIDATES]
        for one in (setting, *rated, *tuning_candidates(setting, protocol)):
            scores = {"exact": float(one.rate == 6e-3), "operations": 1.0}
            result = {"validation": scores, "test": dict.fromkeys(one.sizes, scores)}
            write_record(tmp_path / "runs" / f"{one.name}_seed=0.json", 1, result)
    runner.run(["expression"])
    series = json.loads((tmp_path / "expression.json").read_text())["series"]
    assert (series["NPL"]["rate"], series["Flat LSTM"]["rate"]) == (None, 6e-3)
    assert series["Flat LSTM"]["points"][0]["accuracies"] == [1.0]


def test_a_killed_run_is_reported_and_an_interruption_ends_the_others(tmp_path):
    def interrupt():
        raise KeyboardInterrupt

    runner = Runner(tmp_path, Protocol(), 2)
    with pytest.raises(TrainingError, match="fewer --jobs"):
        runner._spread(os._exit, [(9,)], tuple)
    with pytest.raises(KeyboardInterrupt):
        runner._spread(time.sleep, [(0,), (600,), (600,), (600,)], interrupt)
    assert not multiprocessing.active_children()


@pytest.mark.long
def test_a_quick_experiment_runs_resumes_and_draws(tmp_path):
    command = ["reproduce", "expression", "--quick", "--jobs", 1, "--out", tmp_path]
    first = npl(*command)
    assert first.status == 0
    assert "| Flat LSTM | " in first.out
    runs = {path: path.stat().st_mtime_ns for path in (tmp_path / "runs").iterdir()}
    assert len(runs) == 2
    assert npl(*command).out == first.out
    assert runs == {path: path.stat().st_mtime_ns for path in runs}
    picture = (tmp_path / "expression.png").read_bytes()
    for path in (*runs, tmp_path / "expression.png"):
        path.unlink()
    assert npl(*command, "--draw-only").out == first.out
    assert (tmp_path / "expression.png").read_bytes() == picture
    assert_error(npl("reproduce", "figure9", "--out", tmp_path), "no experiment 'figure9'")
