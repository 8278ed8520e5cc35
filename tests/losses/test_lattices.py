"""The lattices against an enumerator, a node-by-node reference and finite differences."""

import functools

import numpy as np
import oracles
import pytest
import tensorflow as tf
from hypothesis import example, given, settings
from hypothesis import strategies as st

from npl_tf import Limits
from npl_tf.losses.arcs import Decision
from npl_tf.losses.ctc_stack import ctc_stack_loss
from npl_tf.losses.linear_lattice import linear_lattice_loss
from npl_tf.losses.paper_lattice import paper_lattice_loss

BATCH, LENGTH, FEATURES, EMBEDDING, STATE = 4, 5, 3, 2, 3
DEPTH, TRANSITIONS, STEPS = 3, 2, 8
SHARES = np.linspace(0.3, 0.9, LENGTH)  # of p(OP), that each position's operation has under CTC

# How each lattice routes its arcs, and which runs it holds.
LATTICES = {
    "paper": (oracles.paper_route(STEPS), lambda run: len(run) <= STEPS),
    "linear": (
        oracles.linear_route(TRANSITIONS),
        lambda run: len(run.split("O")[-1]) <= TRANSITIONS,
    ),
    "returns_then_calls": (oracles.returns_then_calls_route, lambda run: "()" not in run),
}
each_lattice = pytest.mark.parametrize("name", LATTICES)
batches = st.lists(
    st.tuples(st.integers(0, LENGTH - 2), st.booleans()), min_size=BATCH, max_size=BATCH
)


def step_function(weights, inputs, embedding, state):
    if state is None:
        state = tf.zeros([tf.shape(embedding)[0], STATE], embedding.dtype)
    mixed = tf.concat([inputs, embedding, state], 1) @ weights
    state, callee, logits = tf.split(mixed, [STATE, EMBEDDING, 4], 1)
    log_op, log_push, log_pop, _ = tf.unstack(tf.nn.log_softmax(logits), axis=1)
    return Decision(tf.tanh(state), log_op, log_push, log_pop, tf.tanh(callee))


def step_at_all_positions(*arguments):
    step = step_function(*arguments)
    return step._replace(log_op=step.log_op + np.log(SHARES)[:, None])


def numpy_controller(weights, inputs):
    def controller(position, embedding, state):
        mixed = np.concatenate([inputs[position], embedding, state]) @ weights
        op, push, pop, _ = np.exp(mixed[-4:]) / np.exp(mixed[-4:]).sum()
        return oracles.Verdict(np.tanh(mixed[:STATE]), op, push, pop, np.tanh(mixed[STATE:-4]))

    return controller


@functools.cache
def compiled(name, depth=DEPTH, steps=STEPS):
    @tf.function(jit_compile=True)
    def loss_and_gradients(weights, inputs, embedding, lengths, finished):
        with tf.GradientTape() as tape:
            tape.watch([weights, inputs, embedding])
            shared = functools.partial(step_function, weights), inputs, embedding, lengths, finished
            if name == "ctc":
                shared = functools.partial(step_at_all_positions, weights), *shared[1:]
            if name in ("paper", "ctc"):
                num_steps = tf.fill(lengths.shape, steps)
                loss = (paper_lattice_loss if name == "paper" else ctc_stack_loss)(
                    *shared, state_size=STATE, depth=depth, num_steps=num_steps, max_steps=steps
                )
            else:
                limits = Limits(depth=depth, transitions=TRANSITIONS, empty_calls=name == "linear")
                loss = linear_lattice_loss(*shared, state_size=STATE, limits=limits)
        return loss, tape.gradient(loss, [weights, inputs, embedding], unconnected_gradients="zero")

    def run(tensors, traces):
        lengths, finished = zip(*traces, strict=True)
        results = loss_and_gradients(*tensors, np.int32(lengths), np.array(finished))
        return tf.nest.map_structure(np.asarray, results)

    return run


def random_tensors(seed, length=LENGTH, batch=BATCH):
    rng = np.random.default_rng(seed)
    weights = rng.normal(size=(FEATURES + EMBEDDING + STATE, STATE + EMBEDDING + 4))
    return [
        weights,
        rng.normal(size=(length, batch, FEATURES)),
        rng.normal(size=(batch, EMBEDDING)),
    ]


@each_lattice
@settings(max_examples=12)
@given(seed=st.integers(0, 2**32), traces=batches)
@example(seed=0, traces=[(0, True), (0, False), (3, True), (3, False)])
def test_equals_the_sum_over_runs_when_the_stack_is_ignored(name, seed, traces):
    weights, inputs, embedding = random_tensors(seed)
    weights[FEATURES:] = 0
    expected = []
    for row, (length, finished) in enumerate(traces):
        controller = numpy_controller(weights, inputs[:, row])
        runs = oracles.enumerate_runs(length, finished, DEPTH, LATTICES[name][1])
        runs = [run for run in runs if name != "paper" or len(run) <= STEPS]
        total = sum(oracles.run_probability(controller, embedding[row], STATE, r) for r in runs)
        expected.append(-np.log(total))
    loss, _ = compiled(name)([weights, inputs, embedding], traces)
    np.testing.assert_allclose(loss, expected, rtol=1e-9, atol=1e-12)


@each_lattice
@settings(max_examples=25)
@given(seed=st.integers(0, 2**32), traces=batches)
@example(seed=0, traces=[(0, True), (0, False), (3, True), (3, False)])
def test_equals_the_node_by_node_reference(name, seed, traces):
    weights, inputs, embedding = random_tensors(seed)
    expected = [
        oracles.lattice_probability(
            numpy_controller(weights, inputs[:, row]),
            embedding[row],
            STATE,
            *trace,
            DEPTH,
            LATTICES[name][0],
        )
        for row, trace in enumerate(traces)
    ]
    loss, _ = compiled(name)([weights, inputs, embedding], traces)
    np.testing.assert_allclose(loss, -np.log(expected), rtol=1e-9, atol=1e-12)


@settings(max_examples=25)
@given(seed=st.integers(0, 2**32), traces=batches)
@example(seed=0, traces=[(0, True), (0, False), (3, True), (3, False)])
def test_ctc_equals_its_step_by_step_reference(seed, traces):
    weights, inputs, embedding = random_tensors(seed)

    def controller(seen, *frame):
        verdict = numpy_controller(weights, [seen])(0, *frame)
        return verdict._replace(op=verdict.op * SHARES)

    expected = [
        oracles.ctc_probability(
            controller, inputs[:, row], embedding[row], STATE, *trace, DEPTH, STEPS
        )
        for row, trace in enumerate(traces)
    ]
    loss, _ = compiled("ctc")([weights, inputs, embedding], traces)
    np.testing.assert_allclose(loss, -np.log(expected), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("name", [*LATTICES, "ctc"])
@settings(max_examples=10)
@given(seed=st.integers(0, 2**32), traces=batches)
def test_gradients_match_finite_differences(name, seed, traces):
    tensors, directions = random_tensors(seed), random_tensors(seed + 1)
    _, gradients = compiled(name)(tensors, traces)
    for index, direction in enumerate(directions):
        losses = []
        for step in (1e-6, -1e-6):
            moved = [t + step * direction if i == index else t for i, t in enumerate(tensors)]
            losses.append(compiled(name)(moved, traces)[0].sum())
        slope = (losses[0] - losses[1]) / 2e-6
        assert np.sum(gradients[index] * direction) == pytest.approx(slope, rel=1e-5, abs=1e-7)


@each_lattice
def test_padding_and_neighbours_change_nothing(name):
    tensors = random_tensors(0)
    before, gradients = compiled(name)(tensors, [(1, True), (2, True), (0, True), (1, False)])
    assert not gradients[1][2:, 0].any()
    tensors[1][2:, 0] = 100.0
    after, _ = compiled(name)(tensors, [(1, True), (4, True), (3, False), (4, True)])
    assert after[0] == pytest.approx(before[0], rel=1e-12)


def test_hand_computed_value():
    """All four outcomes are equally likely. One operation at depth 2 is `O)` or `(O))`."""
    weights, inputs, embedding = random_tensors(0, length=2, batch=1)
    loss, _ = compiled("returns_then_calls", 2)([weights * 0, inputs, embedding], [(1, True)])
    assert loss[0] == pytest.approx(-np.log(4.0**-2 + 4.0**-4))


def test_an_impossible_trace_is_infinite_and_has_no_gradient():
    loss, gradients = compiled("paper", 2, 3)(random_tensors(0), [(4, True), *[(2, True)] * 3])
    assert loss[0] == np.inf
    assert np.isfinite(loss[1:]).all()
    assert all(np.isfinite(gradient).all() for gradient in gradients)
    assert not gradients[1][:, 0].any()


@pytest.mark.parametrize("name", ["linear", "returns_then_calls"])
@pytest.mark.long
def test_10000_operations_do_not_underflow(name):
    tensors = random_tensors(0, length=10_001, batch=1)
    tensors[0] *= 0.3  # contractive, so that rounding does not grow along the trace
    exact, exact_gradients = compiled(name)(tensors, [(10_000, True)])
    loss, gradients = compiled(name)([np.float32(t) for t in tensors], [(10_000, True)])
    assert 5_000 < exact[0] < 50_000
    np.testing.assert_allclose(loss, exact, rtol=1e-4)
    np.testing.assert_allclose(gradients[1], exact_gradients[1], atol=1e-3)


def test_the_papers_lattice_does_not_underflow_at_10000_operations():
    """At depth 1 there is one run, so the answer is known."""

    def step(log_op, embedding, state):
        return Decision(state, log_op[:, 0], log_op[:, 0], log_op[:, 0], embedding)

    @tf.function(jit_compile=True)
    def loss():
        shared = tf.fill([10_001, 1, 1], -3.0), tf.zeros([1, 1]), tf.constant([10_000])
        steps = {"num_steps": tf.constant([10_001]), "max_steps": 10_001}
        return paper_lattice_loss(
            step, *shared, tf.constant([True]), state_size=1, depth=1, **steps
        )

    np.testing.assert_allclose(loss(), [3.0 * 10_001], rtol=1e-5)
