"""The recipe's decisions, on a miniature task."""

import dataclasses
import logging
from unittest import mock

import keras
import numpy as np
import pytest
from helpers import (
    QUICK,
    SPEC,
    assert_error,
    countdown,
    data_of,
    fit,
    npl,
    random_example,
    without_script,
    write_lines,
)

import npl_tf
from npl_tf import PAPER, InputError, Recipe
from npl_tf.traces.assessment import warning_of
from npl_tf.traces.outcomes import Scores
from npl_tf.traces.trace import OP, PAD, POP
from npl_tf.training import Report, Verdict
from npl_tf.training.parser_choice import ParserChoice
from npl_tf.training.pools import CallPool, FlatPool
from npl_tf.training.stages import FIRST_LOOK, LATTICE_PREFIX


@pytest.mark.parametrize(
    ("script", "verdict", "steps"), [(False, Verdict.UNCONFIRMED, 100), (True, Verdict.LEARNED, 40)]
)
def test_a_killed_run_resumes_to_the_same_weights(script, verdict, steps, tmp_path, caplog):
    data = data_of(countdown(2, True), *(countdown(n, False) for n in range(5)))
    whole = Recipe(*data, preset=QUICK, script=script)
    model = fit(whole)
    expected = model.get_weights()
    assert (whole.report.verdict, whole.report.steps) == (verdict, steps)
    assert ("lattice" in [entry["phase"] for entry in whole.progress.history]) != script
    assert "had no validation" in caplog.text

    def kill(epoch, _):
        if 20 * (epoch + 1) == steps - 20:
            raise KeyboardInterrupt

    options = {"preset": QUICK, "script": script, "checkpoint": tmp_path / "checkpoint.npz"}
    with pytest.raises(KeyboardInterrupt):
        killing = keras.callbacks.LambdaCallback(on_epoch_end=kill)
        fit(Recipe(*data, **options), killing, reusing=model)
    with pytest.raises(InputError, match="other data or settings"):
        Recipe(*data, seed=1, **options)
    resumed = Recipe(*data, **options)
    assert resumed.steps_done == steps - 20
    for one, other in zip(fit(resumed).get_weights(), expected, strict=True):
        np.testing.assert_array_equal(one, other)
    options["checkpoint"].write_bytes(options["checkpoint"].read_bytes()[:999])
    with pytest.raises(InputError, match="damaged"):
        Recipe(*data, **options)


def test_noisy_demonstrations_end_well_and_say_so(caplog):
    records = [countdown(4, True), *(countdown(4, False, [2] * (n == 0)) for n in range(6))]
    recipe = Recipe(*data_of(*records), preset=QUICK)
    with caplog.at_level(logging.INFO, "npl_tf"):
        model = fit(recipe)
    assert recipe.report.verdict == Verdict.APPROXIMATE
    assert recipe.report.train.exact == 6 / 7
    assert model.noisy
    assert "restarting" in caplog.text
    # The conflict makes the second round smooth, and the third needless.
    assert recipe.progress.history[-1]["phase"] == "smooth"
    assert recipe.plan[recipe.progress.epoch - 1].round == 1
    assert "only approximates" in caplog.text


def test_a_run_that_validates_exactly_skips_the_lattice_and_a_conflict_its_restarts():
    glitch, flat = countdown(4, False, [2]), [countdown(n, False) for n in range(1, 5)]
    spec, train, _ = data_of(countdown(4, True), glitch, *flat, flat[-1])
    preset = dataclasses.replace(QUICK, warm_up_steps=200)
    recipe = Recipe(spec, train, train[2:], preset=preset)
    with mock.patch.object(npl_tf.NPL, "flat_losses", side_effect=AssertionError("traced")):
        fit(recipe)
    assert {entry["phase"] for entry in recipe.progress.history} == {"warm-up", "harden"}
    assert (recipe.report.verdict, recipe.report.steps) == ("approximate", preset.round_steps)


def test_a_run_asks_after_its_warm_up_and_once_more_whether_to_go_on():
    recipe = Recipe(*data_of(countdown(4, True), countdown(4, False, [2])), preset=QUICK)
    recipe._detail, asked = True, {}
    recipe.set_model(None)
    with mock.patch.object(ParserChoice, "network_is_done", return_value=False) as ask:
        for recipe.progress.epoch in range(30):
            ask.reset_mock()
            assert not recipe.gives_up()
            if ask.called:
                asked[recipe.steps_done] = ask.call_args.kwargs["first_look"]
    assert asked == {FIRST_LOOK: True, FIRST_LOOK + QUICK.steps_per_epoch: False}


def test_parsed_trees_raise_the_limits(caplog):
    """The annotated run recurses once. In its style, the flat one must recurse three times."""

    def nest(n, annotated):
        down = [{"op": "IN"}, *[{"call": "MAIN"}] * annotated] * n
        up = [*[{"return": True}] * annotated, {"op": "OUT"}] * n
        steps = [*down, {"op": "TURN"}, *up, {"return": True}]
        return {"steps": [{"obs": {}, **step} for step in steps]}

    recipe = Recipe(
        *data_of(nest(1, True), nest(3, False)),
        preset=dataclasses.replace(QUICK, rounds=1, lattice_steps=0),
        script=False,
    )
    assert recipe.limits.depth == 2
    with caplog.at_level(logging.INFO, "npl_tf"):
        model = fit(recipe)
    assert model.limits.depth == 4
    assert "raising them to depth 4" in caplog.text


def test_the_papers_preset_trains_its_own_lattice():
    data = data_of(countdown(1, True), countdown(2, False))
    recipe = Recipe(*data, preset=PAPER.with_steps(6))
    model = fit(recipe)
    assert (model.lattice, model.controller.state_size) == ("paper", 2 * 2 * 128)
    assert int(model.optimizer.iterations) == 6
    rates = [epoch.learning_rate for epoch in PAPER.plan() if epoch.phase == "alternate"]
    assert [rates[99], rates[100], rates[200]] == pytest.approx([1e-4, 0.95e-4, 0.95**2 * 1e-4])


def test_a_run_that_did_not_learn_is_no_success(tmp_path):
    file = write_lines(
        tmp_path / "demos.jsonl", countdown(3, True, [2]), countdown(9, True, [5, 8])
    )
    with without_script():
        result = npl("train", file, "--out", tmp_path / "run", "--steps", 3)
    assert_error(result, "training failed")
    assert result.status == 3
    assert "did not learn its training data" in result.err
    assert "leave out --steps" in result.err
    bare = (tmp_path / "run" / "model.keras").rename(tmp_path / "bare.keras")
    assert npl("eval", bare, file).err.count("did not learn") == 1
    assert npl_tf.load(bare).assessment.data["data_seed"] == 0


def test_a_model_that_fails_on_validation_says_so():
    report = Report.of(Scores(60, 1.0, 1.0, 1.0), Scores(15, 0.8, None, 0.99), 800, False)
    assert "fails on some validation traces" in warning_of(report.assessment({}))


def test_a_loss_that_is_not_finite_stops_the_run(tmp_path):
    file = write_lines(tmp_path / "demos.jsonl", countdown(3, True))
    result = npl("train", file, "--out", tmp_path / "run", "--learning-rate", 1e30)
    assert_error(result, "not finite", "learning rate")
    assert not (tmp_path / "run" / "model.keras").exists()


def test_short_calls_are_not_padded_to_long_ones():
    pool = CallPool(SPEC, [random_example("(O)" * 3000 + ")")])
    parts = list(pool.draw(np.random.default_rng(0), 50))
    assert np.median([part["actions"].shape[1] for part in parts]) == 16
    assert all(np.sum(part["actions"][..., 0] != PAD) > 400 for part in parts)
    ones = pool.losses(lambda part: keras.ops.ones(part["actions"].shape[:2]))
    assert sorted(ones) == [2] * 3000 + [3001]


def test_a_cut_off_tree_teaches_no_return_that_it_does_not_show():
    pool = CallPool(SPEC, [random_example("(O)(O")])
    returns = pool.losses(lambda part: keras.ops.cast(part["actions"][..., 0] == POP, "float32"))
    assert returns.tolist() == [0, 1, 0]


def test_the_lattice_sees_a_long_trace_as_cut_off():
    pool = FlatPool(SPEC, [random_example("O" * 999 + ")", annotated=False)])
    (part,) = pool.draw(np.random.default_rng(0), 1)
    assert part["actions"][0, :, 0].tolist() == [OP] * (LATTICE_PREFIX - 1) + [PAD]
