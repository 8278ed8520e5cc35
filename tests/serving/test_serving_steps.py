"""The step signature in the C++ loader, against the executor."""

import json
import math

import keras
import numpy as np
import pytest
from helpers import SPEC, random_observation

import npl_tf
from npl_tf import Codec, Executor, Field, Limits, Spec, Symbol
from npl_tf.serving.observations import category_texts, input_names

START = {"x": 1.0, "colour": "", "velocity": [0, 0], "map": [["0", "1"], ["", "1"]], "state": ""}


def restless(spec, seed=0, **options):
    """An untrained model with large weights, which takes every kind of action."""
    keras.utils.set_random_seed(seed)
    model = npl_tf.NPL(spec, Limits(), controller={"units": 8}, **options)
    model.set_weights([3 * weight for weight in model.get_weights()])
    return model


@pytest.fixture(scope="module")
def stepper(tmp_path_factory):
    model, path = restless(SPEC, 3), tmp_path_factory.mktemp("export") / "model"
    model.export(path)
    return model, path


def to_row(description, observation, state):
    """What a client makes of an observation, from the `describe` signature alone."""

    def cells(field, value, shape):
        if shape:
            return [cells(field, cell, shape[1:]) for cell in value or [None] * shape[0]]
        if not field["categories"]:
            return math.nan if value is None else value
        return "" if value is None else field["texts"][field["categories"].index(value)]

    fields = description["fields"]
    inputs = {f["input"]: cells(f, observation.get(f["name"]), f["shape"]) for f in fields}
    return {**inputs, "state": state}


def assert_steps_agree(loader, model, path, programs, observe, num_steps):
    description = json.loads(loader.predict(path, "describe", [{"any": ""}])[0]["json"])
    executors = {
        p: Executor(model, len(programs), program=p or None, max_depth=32) for p in set(programs)
    }
    states, seen_statuses, depth = list(programs), set(), 0
    for step in range(num_steps):
        seen = observe(step)
        rows = [to_row(description, *pair) for pair in zip(seen, states, strict=True)]
        answers = loader.predict(path, "step", rows)
        operations = {program: one.step_all(seen) for program, one in executors.items()}
        for world, (program, answer) in enumerate(zip(programs, answers, strict=True)):
            operation, status = operations[program][world], executors[program].status[world]
            if status in (None, npl_tf.Status.DONE):
                assert answer["status"] == ("done" if status is not None else "ok")
                assert answer["operation"] == (operation.name if operation else "")
                assert repr(json.loads(answer["arguments"])) == repr(
                    list(operation.args if operation else ())
                )
                depth = max(depth, len(executors[program].calls[world]))
            seen_statuses.add(answer["status"])
        states = [answer["state"] for answer in answers]
    return seen_statuses, depth


@pytest.mark.long
def test_steps_agree_with_the_executor_for_every_kind_of_field(loader, stepper):
    rng, programs = np.random.default_rng(0), ["", "MAIN", "P"] * 20
    statuses, depth = assert_steps_agree(
        loader, *stepper, programs, lambda _: [random_observation(rng) for _ in programs], 12
    )
    assert {"ok", "done"} <= statuses
    assert depth > 1
    assert loader.faults(stepper[1]) == []
    assert loader.inputs(stepper[1], "serving_default") == {
        "state": ("string", []),
        "x": ("float32", []),
        "colour": ("string", []),
        "velocity": ("float32", [2]),
        "map": ("string", [2, 2]),
    }


def test_a_model_from_a_file_steps_through_deep_recursion(loader, printer, expression_export):
    task, rng = npl_tf.Expression(), np.random.default_rng(0)
    examples = npl_tf.tasks.demonstrate(task, [task.sample(rng, size) for size in (0, 3, 15)])
    traces = [trace.observations for trace in map(Codec(task.spec).decode, examples)]
    statuses, depth = assert_steps_agree(
        loader,
        printer,
        expression_export,
        [""] * 3,
        lambda step: [seen[min(step, len(seen) - 1)] for seen in traces],
        len(traces[-1]),
    )
    assert (statuses, depth) == ({"ok", "done"}, 16)


def test_bad_input_fails_its_own_row_and_keeps_its_state(loader, stepper, tmp_path):
    path = stepper[1]
    rng = np.random.default_rng(0)
    starts = [{**START, "x": x} for x in rng.uniform(-9, 9, 50)]
    state = next(
        row["state"] for row in loader.predict(path, "step", starts) if row["status"] == "ok"
    )
    flipped = state[:40] + "ab"[state[40] == "a"] + state[41:]
    cases = [
        ({"colour": "pink"}, "unknown category in colour"),
        ({"map": [["0", "2"], ["", ""]]}, "unknown category in map"),
        ({"velocity": [0, math.inf]}, "infinite value in velocity"),
        *(({"state": bad}, "malformed state") for bad in ("x", state[:-1], flipped, state * 2000)),
        ({"state": "0" * 12 + state[12:]}, "the state is of another model"),
    ]
    good = {**START, "state": state}
    rows = [{**good, **change} for change, _ in cases]
    *answers, last = loader.predict(path, "step", [*rows, good])
    for answer, row, (_, status) in zip(answers, rows, cases, strict=True):
        assert "never assessed" in answer.pop("warning")
        assert answer == {
            "status": status,
            "operation": "",
            "arguments": "[]",
            "state": row["state"],
        }
    (alone,) = loader.predict(path, "step", [good])
    assert {**last, "state": ""} == {**alone, "state": ""}


def test_users_names_are_kept_and_a_noisy_model_samples_at_repeats(loader, tmp_path):
    names = ["state", "Größe in m", "", "x_bytes"]
    spec = Spec(list(map(Field, names)), [Symbol('a"\\'), Symbol("→")], [Symbol("MAIN")])
    model = restless(spec, noisy=True)
    for weight in model.weights:
        weight.assign(np.eye(6)[0] * 30 if weight.name == "output_bias" else weight * 0)
    path = npl_tf.publish(model, tmp_path)
    inputs = ["state_", "Größe in m", "_", "x_bytes"]
    assert set(loader.inputs(path, "step")) == {"state", *inputs}
    states, operations = ["", ""], []
    for step in range(20):
        rows = [
            dict.fromkeys(inputs, x) | {"state": s} for x, s in zip((step, 0), states, strict=True)
        ]
        answers = loader.predict(path, "step", rows)
        states = [answer["state"] for answer in answers]
        operations.append([answer["operation"] for answer in answers])
    assert [set(column) for column in zip(*operations, strict=True)] == [{'a"\\'}, {'a"\\', "→"}]


def test_every_field_and_category_has_a_text_of_its_own():
    assert category_texts(["red", 2, True]) == ["red", "2", "true"]
    assert category_texts(["1", 1]) == ['"1"', "1"]
    assert category_texts(["", "é"]) == ['""', '"é"']
    spec = Spec(list(map(Field, ["state", "state_"])), [Symbol("A")], [Symbol("MAIN")])
    assert input_names(spec) == {"state": "state__", "state_": "state_"}
