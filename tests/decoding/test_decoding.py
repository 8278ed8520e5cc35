"""The greedy decoder, the parser and the executor, on models that have not been trained."""

import dataclasses

import keras
import numpy as np
import oracles
import pytest
from helpers import SPEC, random_example, random_trace
from hypothesis import given, settings
from hypothesis import strategies as st

import npl_tf
from npl_tf import NPL, RETURN, Addition, Codec, Executor, Limits, Status, call, parse, solve
from npl_tf.decoding.replay import replay
from npl_tf.traces.examples import flat_actions, make_batch
from npl_tf.traces.spec import OTHER, Placeholder
from npl_tf.traces.trace import OP, POP, PUSH

SMALL = {"encoder": {"units": 6}, "controller": {"units": 5}}


def weight(model, name):
    return next(weight for weight in model.controller.weights if weight.name == name)


def biased(spec, kind, **options):
    """A model that always chooses one kind of action."""
    model = NPL(spec, Limits(), **SMALL, **options)
    bias = weight(model, "output_bias")
    bias.assign(np.eye(bias.shape[0])[kind - OP] * 30)
    return model


@pytest.fixture(scope="module")
def model():
    """Random, but decided enough that a few trees hold most of the mass."""
    keras.utils.set_random_seed(3)
    model = NPL(SPEC, Limits(), **SMALL)
    weight(model, "output_kernel").assign(weight(model, "output_kernel") * 12)
    weight(model, "output_bias").assign(np.eye(model.controller.choices.size)[0] * 4)
    return model


def tree_log_probs(model, examples):
    batch = make_batch(examples, len(examples), 1 + max(len(e["actions"]) for e in examples))
    return -model(keras.tree.map_structure(keras.ops.convert_to_tensor, batch)).numpy()


@pytest.mark.parametrize(
    ("kind", "status", "steps"),
    [(POP, Status.DONE, 1), (OP, Status.OUT_OF_STEPS, 400), (PUSH, Status.STACK_OVERFLOW, 300)],
)
def test_each_run_ends_with_its_status(kind, status, steps):
    task = Addition()
    problem = task.parse(["1", "2"])
    (run,) = solve(biased(task.spec, kind), task, [problem], max_steps=400, max_depth=300)
    assert (run.status, len(run.actions)) == (status, steps)
    assert (run.answer is None) == (status != Status.DONE)


@settings(max_examples=15)
@given(lengths=st.lists(st.integers(0, 12), min_size=2, max_size=4), seed=st.integers(0, 99))
def test_a_parse_is_a_whole_tree_over_the_same_operations_with_its_true_score(model, lengths, seed):
    examples = [random_example("O" * n + ")", seed + i, False) for i, n in enumerate(lengths)]
    parses = parse(model, examples)
    for example, found in zip(examples, parses, strict=True):
        np.testing.assert_array_equal(flat_actions(found.example["actions"]), example["actions"])
        assert 0 < found.confidence <= 1
    trees = [found.example for found in parses]
    batch = make_batch(trees, 4, 256)
    scores = -model(keras.tree.map_structure(keras.ops.convert_to_tensor, batch)).numpy()
    np.testing.assert_allclose(
        [p.log_prob for p in parses], scores[: len(trees)], rtol=1e-4, atol=1e-4
    )


def test_the_parse_is_the_best_of_all_small_trees():
    """Calls are unlikely here, so that enumerating short runs covers nearly all the mass."""
    spec = npl_tf.Spec([], [npl_tf.Symbol("A")], [npl_tf.Symbol("MAIN")])
    keras.utils.set_random_seed(0)
    model = NPL(spec, Limits(), **SMALL)
    weight(model, "output_bias").assign([0, -2, 0, 0, 0])
    actions = {"O": npl_tf.op("A"), "(": call("MAIN"), ")": RETURN}
    runs = oracles.enumerate_runs(2, True, 4, lambda run: run.count("(") <= 3)
    traces = [npl_tf.Trace([actions[m] for m in run], [{}] * 3, annotated=True) for run in runs]
    trees = list(map(Codec(spec).encode, traces))
    scores = tree_log_probs(model, trees)
    (found,) = parse(model, trees[:1])
    np.testing.assert_array_equal(found.example["actions"], trees[scores.argmax()]["actions"])
    assert found.confidence == pytest.approx(np.exp(scores.max()) / np.exp(scores).sum(), abs=0.02)


def test_the_style_penalty_decides_between_trees_but_bans_none():
    annotated = random_example("(O)(O))", seed=1)
    model = biased(SPEC, OP, style=npl_tf.style_of([annotated], SPEC))
    weight(model, "output_bias").assign(weight(model, "output_bias") / 10)
    longer = random_example("OOOOOOO)", annotated=False)
    styled, unusual = parse(model, [annotated, longer])
    np.testing.assert_array_equal(styled.example["actions"][:, :2], annotated["actions"][:, :2])
    np.testing.assert_array_equal(flat_actions(unusual.example["actions"]), longer["actions"])
    assert PUSH not in parse(model, [annotated], penalty=0.0)[0].example["actions"][:, 0]


def test_a_cut_off_trace_is_parsed_up_to_its_last_operation(model):
    example = random_example("OOO", annotated=False)
    (found,) = parse(model, [example])
    assert found.example["actions"][-1, 0] == OP
    np.testing.assert_array_equal(flat_actions(found.example["actions"]), example["actions"])


def test_parsing_ends_under_a_model_that_only_calls():
    example = random_example("OO)", annotated=False)
    (found,) = parse(biased(SPEC, PUSH), [example])
    np.testing.assert_array_equal(flat_actions(found.example["actions"]), example["actions"])


def test_the_executor_does_what_the_decoder_does():
    model, codec = NPL(SPEC, Limits(), **SMALL), Codec(SPEC)
    traces = [random_trace("O" * 12 + ")", seed, annotated=False) for seed in range(4)]
    rng, kinds = np.random.default_rng(0), []
    for _ in range(100):
        model.set_weights([rng.normal(size=weight.shape) for weight in model.weights])
        runs = replay(model, list(map(codec.encode, traces)))
        if any(len(run.actions) > 100 for run in runs):
            continue  # it calls for ever, which another test covers
        executor = Executor(model, len(traces))
        steps = [executor.step_all([t.observations[step] for t in traces]) for step in range(13)]
        for run, operations in zip(runs, zip(*steps, strict=True), strict=True):
            expected = codec.decode_actions(run.actions[run.actions[:, 0] == OP])
            assert [operation for operation in operations if operation] == expected
            kinds += run.actions[:, 0].tolist()
    assert min(map(kinds.count, (OP, PUSH, POP))) > 5  # every kind of action was compared


@pytest.mark.parametrize("noisy", [False, True])
def test_only_a_noisy_model_samples_and_only_where_it_has_been_before(noisy):
    model = biased(SPEC, OP, noisy=noisy)
    weight(model, "output_kernel").assign(weight(model, "output_kernel") * 0)
    executor = Executor(model)
    assert {executor.step({"x": x}) for x in range(20)} == {npl_tf.op("A")}
    assert (len({executor.step({"x": 0}) for _ in range(20)}) > 1) == noisy


@pytest.mark.parametrize(("kind", "status"), [(POP, Status.DONE), (PUSH, Status.STACK_OVERFLOW)])
def test_the_executor_reports_how_a_run_ended_and_starts_again(kind, status):
    executor = Executor(biased(SPEC, kind), 2, max_depth=20)
    assert executor.step_all([{}, None]) == [None, None]
    assert executor.status == [status, None]
    executor.reset([0])
    assert (executor.status, executor.calls) == ([None, None], [[call("MAIN")]] * 2)
    with pytest.raises(npl_tf.InputError, match="unknown category 'green' in field 'colour'"):
        Executor(biased(SPEC, kind)).step({"colour": "green"})


def test_one_worlds_bad_observation_spoils_no_other(caplog):
    spec = dataclasses.replace(SPEC, fields=[npl_tf.Field("x", required=True)])
    model = biased(spec, OP)
    executor = Executor(model, 3)
    first, *others = executor.step_all([{"x": 1}, {}, ({"x": 1}, {})])
    assert (first.kind, others, executor.status) == (OP, [None, None], [None] * 3)
    assert executor.errors[:2] == [None, "missing field 'x', which was never absent in training"]
    assert "Gymnasium" in executor.errors[2]
    assert "world 1 did not act: missing field 'x'" in caplog.text
    assert executor.step_all([None, {"x": 1}, {"x": 1}]) == [None, first, first]
    assert executor.errors == [None] * 3
    for wrong in ({}, {"x": None}, [1], np.ones(1), 1):
        with pytest.raises(npl_tf.InputError, match="'x'"):
            Executor(model).step(wrong)


def typist(entry):
    """A model that always types one entry of an open slot, and whose other slot has only 1."""
    spec = npl_tf.Spec(
        [npl_tf.Field("email", categories=[OTHER])],
        [npl_tf.Symbol("type", [["bot", Placeholder("email"), OTHER], [1]])],
        [npl_tf.Symbol("MAIN")],
    )
    model = biased(spec, OP)
    bias = weight(model, "output_bias").numpy()
    bias[model.controller.choices.slot_columns(OP, 0, 0)[entry]] = 30
    weight(model, "output_bias").assign(bias)
    return model


def typing(email, *args):
    return npl_tf.Trace([npl_tf.op("type", *args)], [{"email": email}, {}])


def test_the_executor_copies_a_field_and_stops_where_it_cannot_name_an_argument():
    executor = Executor(typist(1))
    assert executor.step({"email": "new@x"}) == npl_tf.op("type", "new@x", 1)
    assert (executor.step({}), executor.status) == (None, [Status.UNKNOWN_ARGUMENT])
    executor = Executor(typist(2))
    assert (executor.step({"email": "a"}), executor.status) == (None, [Status.UNKNOWN_ARGUMENT])


@pytest.mark.parametrize(
    ("entry", "right"), [(0, [0, 0, 1, 0]), (1, [1, 0, 1, 0]), (2, [0, 0, 0, 0])]
)
def test_a_replay_is_right_only_if_the_values_are(entry, right):
    model = typist(entry)
    traces = [
        typing("a", "a", 1),
        typing("a", "b", 1),
        typing("bot", "bot", 1),
        typing("a", "a", 7),
    ]
    evaluations = [npl_tf.evaluate_traces(model, [trace]) for trace in traces]
    assert [evaluation.scores.exact for evaluation in evaluations] == right
    assert not any(evaluation.unreadable for evaluation in evaluations)
    assert "expected type(a, 7)" in evaluations[3].divergences[0]


def test_annotating_gives_back_operations_that_the_network_cannot_name():
    operations = [npl_tf.op("type", "secret", 99), npl_tf.op("type", 0.5, 1)]
    trace = npl_tf.Trace([*operations, RETURN], [{"email": "a"}] * 3)
    (parsed,) = npl_tf.annotate(typist(0), [trace])
    assert (parsed.annotated, parsed.operations) == (True, operations)
