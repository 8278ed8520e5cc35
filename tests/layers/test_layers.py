"""One contract for every public layer, and what is particular to each."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import SPEC, random_example

import npl_tf
from npl_tf import Codec, Controller, GridEncoder, ObservationEncoder, StackCell, call, op

RNG = np.random.default_rng(0)
OBSERVATIONS = random_example("OOOO)")["observations"]
ENCODED = RNG.normal(size=(5, 7)).astype(np.float32)
PAPER_STYLE = {"num_layers": 2, "mixer_units": 5, "program_key_size": 3}
CASES = {
    "encoder": (lambda: ObservationEncoder(SPEC, units=6), OBSERVATIONS),
    "one-hot": (lambda: ObservationEncoder(SPEC, num_layers=0, one_hot=True), OBSERVATIONS),
    "grid": (lambda: GridEncoder(filters=3), RNG.normal(size=(5, 3, 4, 2)).astype(np.float32)),
    "markers": (lambda: GridEncoder(markers=[1]), RNG.normal(size=(5, 3, 4, 2)).astype(np.float32)),
    "no detail": (lambda: ObservationEncoder(SPEC, markers=[[1]], detail=False), OBSERVATIONS),
    "controller": (lambda: Controller(SPEC, units=4), ENCODED),
    "paper": (lambda: Controller(SPEC, units=4, **PAPER_STYLE), ENCODED),
    "cell": (lambda: StackCell(Controller(SPEC, units=4), max_depth=3), ENCODED),
}


def assert_same(ones, others):
    for one, other in zip(tf.nest.flatten(ones), tf.nest.flatten(others), strict=True):
        assert np.isfinite(one).all()
        np.testing.assert_allclose(one, other, atol=1e-5)


def test_every_public_layer_is_covered():
    covered = {type(make()).__name__ for make, _ in CASES.values()}
    assert covered == set(npl_tf.layers.__all__) - {"Stack"}


@pytest.mark.parametrize("name", CASES)
def test_layer_runs_everywhere_and_survives_saving(name, tmp_path):
    make, inputs = CASES[name]
    layer = make()
    expected = layer(tf.constant(inputs))
    assert_same(tf.function(layer, jit_compile=True)(tf.constant(inputs)), expected)

    symbolic = keras.Input(inputs.shape[1:])
    model = keras.Model(symbolic, tf.nest.flatten(layer(symbolic)))
    model.save(tmp_path / "layer.keras")
    assert_same(keras.saving.load_model(tmp_path / "layer.keras")(inputs), expected)
    model.export(tmp_path / "saved", verbose=False)
    saved = tf.saved_model.load(tmp_path / "saved")
    assert_same(saved.serve(inputs), expected)


def test_absent_differs_from_zero_and_from_every_category():
    seen = [{}, {"x": 0}, {"x": 2}, {"colour": "red"}, {"colour": True}, {"map": [[0, 0], [0, 0]]}]
    encoded = ObservationEncoder(SPEC)(Codec(SPEC).encode_observations(seen)).numpy()
    assert len(np.unique(encoded.round(5), axis=0)) == len(seen)


def test_a_huge_quantity_stays_finite():
    rows = Codec(SPEC).encode_observations([{"x": 3e38, "velocity": [-3e38, 0]}])
    log_probs, _ = Controller(SPEC)(ObservationEncoder(SPEC)(rows))
    assert np.isfinite(log_probs).all()


def test_the_probabilities_of_all_actions_sum_to_one():
    actions = [op("A"), *(op("B", a, b) for a in (1, True) for b in "uvw"), npl_tf.RETURN]
    actions += [call("MAIN"), call("P", "l"), call("P", "r")]
    encoded = np.repeat(ENCODED[:1], len(actions), axis=0)
    cell = StackCell(Controller(SPEC))
    log_probs, _ = cell(encoded, actions=Codec(SPEC).encode_actions(actions))
    assert np.exp(log_probs).sum() == pytest.approx(1, abs=1e-5)


def test_a_return_restores_the_callers_frame_and_a_full_stack_overflows():
    cell, stack, tops = StackCell(Controller(SPEC), max_depth=2), None, []
    run = [call("P", "l"), op("A"), npl_tf.RETURN, call("MAIN"), call("MAIN"), op("A")]
    for action in Codec(SPEC).encode_actions(run):
        _, stack = cell(ENCODED[:1], stack, actions=action[None])
        tops.append((int(stack.depth[0]), stack.top[0].numpy()))
    assert [depth for depth, _ in tops] == [2, 2, 1, 2, 3, 3]
    _, state = cell.controller(ENCODED[:1])
    np.testing.assert_allclose(tops[2][1][-cell.controller.state_size :], state[0], atol=1e-6)
    assert not tops[0][1][-cell.controller.state_size :].any()
