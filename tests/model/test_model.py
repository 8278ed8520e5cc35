"""The model as Keras users meet it, on a Spec with every kind of field and argument."""

import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import SPEC, random_example

import npl_tf
from npl_tf import NPL, InputError, Limits, StackCell
from npl_tf.layers.controller import BoundController
from npl_tf.model.batches import split_batch
from npl_tf.traces.examples import flatten, make_batch
from npl_tf.traces.trace import OP, PUSH

SMALL = {"encoder": {"units": 6}, "controller": {"units": 5, "embedding_size": 3}}
SHAPES = [")", "O)", "())", "(O)O(()O))", "((OO)(O))O(O))"]
ANNOTATED = [random_example(shape, seed) for seed, shape in enumerate(SHAPES)]
MIXED = [*ANNOTATED[:3], *map(flatten, ANNOTATED), random_example("OOO", annotated=False)]


def dataset_of(examples):
    signature = {
        "observations": tf.TensorSpec([None, SPEC.observation_size]),
        "actions": tf.TensorSpec([None, SPEC.action_size], tf.int32),
        "program": tf.TensorSpec([], tf.int32),
        "annotated": tf.TensorSpec([], tf.bool),
        "id": tf.TensorSpec([], tf.string),
    }
    return tf.data.Dataset.from_generator(lambda: examples, output_signature=signature)


def batch_of(examples):
    return tf.nest.map_structure(tf.constant, make_batch(examples, len(examples), 16))


@pytest.fixture(scope="module")
def model64():
    keras.utils.set_random_seed(0)
    return NPL(SPEC, Limits(depth=2), dtype="float64", **SMALL)


@pytest.fixture(scope="module")
def fitted():
    keras.utils.set_random_seed(0)
    model = NPL(SPEC, Limits(depth=2), style=npl_tf.style_of(MIXED, SPEC), **SMALL)
    model.compile(keras.optimizers.Adam(0.02))
    batches = dataset_of(MIXED).padded_batch(len(MIXED))
    callbacks = [keras.callbacks.TerminateOnNaN(), keras.callbacks.EarlyStopping(patience=9)]
    options = {"validation_data": batches, "callbacks": callbacks, "shuffle": False, "verbose": 0}
    return model, batches, model.fit(batches.repeat(10), epochs=4, **options).history


def stack_loss(model, example):
    """The annotated loss by the definition: one step at a time, with a stack."""
    cell, stack, position, loss = StackCell(model.controller, dtype=model.dtype), None, 0, 0.0
    encoded = model.encoder(example["observations"])
    for action in example["actions"]:
        log_prob, stack = cell(encoded[position][None], stack, actions=tf.constant(action[None]))
        loss -= float(log_prob[0])
        position += int(action[0] == OP)
    assert int(stack.depth[0]) == 0
    return loss


def test_annotated_loss_equals_stepping_with_a_stack(model64):
    expected = [stack_loss(model64, example) for example in ANNOTATED]
    np.testing.assert_allclose(model64(batch_of(ANNOTATED)), expected, rtol=1e-9)


@pytest.mark.long
def test_annotated_loss_of_10000_operations(model64):
    """Each call starts afresh and these are all alike, so the 10,000 cost the same."""
    example = random_example("(O)" * 10_000 + ")")
    example["observations"][:] = example["observations"][0]
    example["actions"][:-1] = np.tile(example["actions"][:3], (10_000, 1))
    batch = tf.nest.map_structure(tf.constant, make_batch([example], 1, 30_001))
    losses = tf.function(model64.action_losses, jit_compile=True)(split_batch(batch)["calls"])
    inner = losses.numpy()[0, 10_001:30_001].reshape(-1, 2).sum(axis=1)
    assert np.isfinite(losses).all()
    assert inner[0] > 0
    np.testing.assert_allclose(inner, inner[0], rtol=1e-9)


def test_gradients_match_finite_differences(model64):
    parts = split_batch(batch_of(MIXED))

    @tf.function(jit_compile=True, autograph=False)
    def loss_and_gradients():
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(model64.action_losses(parts["calls"]))
            loss += tf.reduce_sum(model64.flat_losses(parts["flat"]))
        return loss, tape.gradient(loss, model64.trainable_weights)

    rng = np.random.default_rng(0)
    for weight in model64.trainable_weights:  # off the ReLUs' corners, where zero biases sit
        weight.assign_add(0.05 * rng.normal(size=weight.shape))
    for weight, gradient in zip(model64.trainable_weights, loss_and_gradients()[1], strict=True):
        start, direction, losses = weight.numpy(), rng.normal(size=weight.shape), []
        for step in (1e-6, -1e-6, 0):
            weight.assign(start + step * direction)
            losses.append(float(loss_and_gradients()[0]))
        slope = (losses[0] - losses[1]) / 2e-6
        assert np.sum(gradient * direction) == pytest.approx(slope, rel=1e-4, abs=1e-6), weight.path


@pytest.mark.parametrize(
    ("lattice", "empty"), [("paper", True), ("linear", True), ("linear", False)]
)
def test_lattice_equals_annotated_loss_when_one_run_has_all_the_mass(lattice, empty, monkeypatch):
    """The controller is made sure of each kind and callee: MAIN calls P(r), which does one
    operation and returns, until the trace ends. The operations' probabilities stay its own."""
    limits = Limits(depth=2, transitions=2, empty_calls=empty, steps_per_operation=3)
    model = NPL(SPEC, limits, lattice=lattice, dtype="float64", **SMALL)
    example = random_example("(O)(O)(O))")
    example["actions"][example["actions"][:, 0] == PUSH] = [PUSH, 1, 1, 0]
    example["observations"][:, 0] = [0, 0, 0, 4]
    advance, log_probs = BoundController.advance, BoundController.log_probs
    last = tf.function(
        lambda: model.controller.bind().project(model.encoder(example["observations"][3:]))
    )()

    def scripted_advance(self, projected, embedding, state):
        """Keeps the kind to choose in the state's first column."""
        in_main = tf.norm(embedding - self.embed_program(tf.constant([0])), axis=1) < 1e-6
        at_end = tf.norm(projected - last, axis=1) < 1e-6
        is_new = tf.zeros_like(in_main) | True if state is None else tf.abs(state[:, 0]) < 1e-6
        kind = tf.where(in_main, tf.where(at_end, 3, 2), tf.where(is_new, 1, 3))
        following = advance(self, projected, embedding, state)
        return tf.concat([tf.cast(kind, tf.float64)[:, None], following[:, 1:]], axis=1)

    def scripted_log_probs(self, state):
        kinds = tf.one_hot(tf.cast(state[:, 0], tf.int32) - 1, 3, 0.0, -200.0)
        callee = tf.zeros_like(kinds[:, :1]) + np.float32([-200, 0, -200, 0])
        operations = log_probs(self, state)[:, 3 : self.choices.call_start]
        return tf.concat([tf.cast(kinds, tf.float64), operations, tf.cast(callee, tf.float64)], 1)

    monkeypatch.setattr(BoundController, "advance", scripted_advance)
    monkeypatch.setattr(BoundController, "log_probs", scripted_log_probs)
    annotated, flat = model(batch_of([example, flatten(example)])).numpy()
    assert 0.5 < annotated < 50
    assert flat == pytest.approx(annotated, rel=1e-9)


def test_fit_learns_from_a_mixed_padded_dataset(fitted):
    model, batches, history = fitted
    assert history["val_loss"][-1] < 0.6 * history["val_loss"][0]
    losses = model.predict(batches, verbose=0)
    assert losses.shape == (len(MIXED),)
    assert model.evaluate(batches, verbose=0) == pytest.approx(losses.mean(), rel=1e-5)


def test_single_batches_train_and_test_without_labels():
    model, batch = NPL(SPEC, Limits(depth=2), **SMALL), batch_of(MIXED)
    model.compile(keras.optimizers.SGD(0.01))
    before = model.predict_on_batch(batch).mean()
    assert model.test_on_batch(batch) == pytest.approx(before, rel=1e-5)
    model.train_on_batch(batch)
    assert model.test_on_batch(batch) < before
    with pytest.raises(InputError, match="sample_weight"):
        model.train_on_batch(batch, sample_weight=np.ones(len(MIXED)))


def test_save_and_load_keep_the_model_and_its_optimizer(fitted, tmp_path):
    model, batches, _ = fitted
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert (loaded.spec, loaded.limits, loaded.style) == (SPEC, model.limits, model.style)
    assert loaded.spec.operations[1].slots[0][1] is True
    assert int(loaded.optimizer.iterations) == 40
    assert loaded.evaluate(batches, verbose=0) == pytest.approx(model.evaluate(batches, verbose=0))


def test_importing_the_package_is_enough_to_load_and_costs_no_tensorflow(model64, tmp_path):
    model64.save(tmp_path / "model.keras")
    script = (
        "import sys, npl_tf; npl_tf.read_traces, npl_tf.prepare, npl_tf.Recorder, npl_tf.from_rlds;"
        "assert 'tensorflow' not in sys.modules;"
        "import keras; print(type(keras.saving.load_model('model.keras')).__name__)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout == "NPL\n", done.stderr


@pytest.mark.parametrize(
    ("shape", "annotated", "cause"),
    [("(O)", True, "never returns"), ("(O))", False, "has a call"), (")O", False, "goes on")],
)
def test_malformed_examples_are_refused(model64, shape, annotated, cause):
    with pytest.raises(tf.errors.InvalidArgumentError, match=cause):
        model64(batch_of([random_example(shape, annotated=annotated)]))


def test_examples_of_another_spec_are_refused(model64):
    example = random_example("O)")
    example["actions"][0, 1] = 7
    with pytest.raises(tf.errors.InvalidArgumentError, match="outside the model's Spec"):
        model64(batch_of([example]))
    example = random_example("O)")
    example["observations"][0, 1] = 3
    with pytest.raises(tf.errors.InvalidArgumentError, match="outside the model's Spec"):
        model64(batch_of([example]))
    with pytest.raises(InputError, match="padded_batch"):
        model64(tf.nest.map_structure(tf.constant, example))
