"""What the lattice and the stack are for, each against a model that lacks it."""

import dataclasses

import numpy as np
import pytest
from helpers import QUICK, fit

import npl_tf
from npl_tf import DEFAULT, RETURN, Codec, Recipe, Trace, baselines, call, op
from npl_tf.tasks.demonstrations import demonstrate, unseen_problems

ADDITION = npl_tf.Addition()


@pytest.fixture(scope="module")
def alone():
    """A default run of the network alone on addition, with one annotated trace."""
    splits = npl_tf.make_splits(ADDITION, annotated=1)
    recipe = Recipe(ADDITION.spec, splits["train"], splits["validation"], script=False)
    return fit(recipe), recipe


@pytest.mark.long
@pytest.mark.xdist_group("alone")
def test_the_network_alone_learns_to_add_1000_digits_with_the_experts_trees(alone):
    model, recipe = alone
    assert (model.script, recipe.report.verdict, recipe.report.steps) == (None, "learned", 2400)
    scores = npl_tf.evaluate_task(model, ADDITION, unseen_problems(ADDITION, 1000, 16))
    assert scores == {"solved": 1, "exact": 1, "tree": 1, "unsure": 0}
    experts = demonstrate(ADDITION, unseen_problems(ADDITION, 10, 20))
    for found, expert in zip(npl_tf.parse(model, experts), experts, strict=True):
        np.testing.assert_array_equal(found.example["actions"], expert["actions"])
        assert found.confidence > 0.99


@pytest.mark.long
@pytest.mark.xdist_group("alone")
def test_flat_traces_improve_on_the_warm_up_alone(alone):
    *warm_up, lattice = alone[1].progress.history[:4]
    assert [entry["phase"] for entry in (*warm_up, lattice)] == ["warm-up"] * 3 + ["lattice"]
    assert warm_up[-1]["loss"] < 0.01  # so more of it would not help
    assert max(entry["val_operations"] for entry in warm_up) < 0.5
    assert lattice["val_operations"] > 0.8


def test_a_flat_lstm_fails_on_recursion_where_npl_succeeds(expression_run, printer):
    data = npl_tf.prepare(npl_tf.read_traces(expression_run[0].with_name("demos.jsonl.gz")))
    preset = dataclasses.replace(
        DEFAULT, warm_up_steps=0, lattice_steps=0, harden_steps=1500, rounds=1
    )
    flat = fit(Recipe(data.spec, baselines.without_calls(data.train), preset=preset, script=False))
    task, rng = npl_tf.Expression(), np.random.default_rng(0)
    traces = map(
        Codec(task.spec).decode, demonstrate(task, [task.sample(rng, 12) for _ in range(16)])
    )
    deep = [Codec(data.spec).encode(trace.flat()) for trace in traces]
    assert npl_tf.evaluate_examples(flat, data.train).operations > 0.98  # it did train
    assert npl_tf.evaluate_examples(flat, deep).exact < 0.2
    assert npl_tf.evaluate_examples(printer, deep).exact == 1


def test_replay_allows_as_many_steps_as_the_annotations_took_also_after_loading(tmp_path):
    def walk(distance):
        step = [*(call(f"P{i}") for i in range(9)), op("STEP"), *[RETURN] * 9]
        observations = [{"far": left > 0} for left in range(distance, -1, -1)]
        return Trace([*step * distance, RETURN], observations, annotated=True)

    preset = dataclasses.replace(
        QUICK, warm_up_steps=200, lattice_steps=0, harden_steps=0, rounds=1, steps_per_epoch=200
    )
    data = npl_tf.prepare([walk(1), walk(6), walk(100).flat()])
    recipe = Recipe(*data, preset=preset, script=False)
    fit(recipe).save(tmp_path / "model.keras")
    assert recipe.report.verdict == "unconfirmed"  # exact, but nothing was held out
    assert npl_tf.evaluate_examples(npl_tf.load(tmp_path), data.train).exact == 1


def test_the_parser_allows_as_many_calls_in_a_row_as_the_annotations_made():
    calls = [call(f"P{i}") for i in range(70)]
    trace = Trace([*calls, op("STEP"), *[RETURN] * 71], [{}, {}], annotated=True)
    spec, train, _ = npl_tf.prepare([trace])
    model = npl_tf.NPL(
        spec, npl_tf.Limits(), style=npl_tf.style_of(train, spec), controller={"units": 2}
    )
    (found,) = npl_tf.parse(model, train, penalty=1000.0)
    np.testing.assert_array_equal(found.example["actions"], train[0]["actions"])
