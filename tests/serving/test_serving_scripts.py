"""Served scripts and open values: in the C++ loader, and against the interpreter."""

import base64
import json
import math
import runpy

import numpy as np
import pytest
import tensorflow as tf
from helpers import ROOT, assert_error, npl
from random_scripts import HOSTILE_NAMES, draw_case
from reverse_task import Reverse
from written_scripts import (
    EXPRESSION,
    FORM,
    FORM_SPEC,
    do,
    enter,
    field,
    model_of,
    of,
    program,
    start,
)

import npl_tf
from npl_tf import Codec, Field, Spec, Symbol
from npl_tf.decoding.machine import INEXACT
from npl_tf.scripts.interpreter import Interpreter, ScriptRun
from npl_tf.scripts.script import END, Script
from npl_tf.serving.observations import FieldInput, category_texts, input_names
from npl_tf.serving.script_step import ScriptStep
from npl_tf.serving.state_text import seal
from npl_tf.traces.assessment import Assessment
from npl_tf.traces.spec import OTHER, Placeholder, index_values, value_key

TEXTS = ["a@b.c", "bot", 'q"\\\n\t\0\x1f\x7f', "名前 😀", "12", "null", " "]


@pytest.fixture(scope="module")
def form(tmp_path_factory):
    return npl_tf.publish(model_of(FORM_SPEC, FORM), tmp_path_factory.mktemp("form"))


def run_steps(loader, path, *steps):
    """From each step's rows to each run's answers: status, operation and arguments."""
    states, answers = [""] * len(steps[0]), []
    for rows in steps:
        rows = [
            {"email": "", "page": "form", "n": 1e38, **row, "state": state}
            for row, state in zip(rows, states, strict=True)
        ]
        got = loader.predict(path, "step", rows)
        states = [one["state"] for one in got]
        answers.append([(a["status"], a["operation"], *json.loads(a["arguments"])) for a in got])
    return list(zip(*answers, strict=True))


def test_a_served_script_remembers_any_text_and_keeps_every_digit(loader, form):
    numbers = [0.1, 1_700_000_000_123, -3, 1 / 3, 1e-200, 10**15, 2**53 - 1]
    same = [{"email": text} for text in TEXTS]
    runs = run_steps(loader, form, same, [{"n": n} for n in numbers], same)
    assert repr(runs) == repr(
        [
            (("ok", "NEXT"), ("ok", "TYPE", text, number), ("done", ""))
            for text, number in zip(TEXTS, numbers, strict=True)
        ]
    )
    assert loader.faults(form) == []
    assert json.loads((form / "assets.extra/spec.json").read_text())["engine"] == "script"


def test_a_served_script_recurses_on_integers_and_reports_doubts(loader, form):
    steps = [[{"email": "x"}], [{"page": "login", "n": 0}], [{"n": 100}], *[[{}]] * 100]
    ((_, typed, *said, last),) = run_steps(loader, form, *steps)
    assert typed == ("unsure: it never met a login here", "TYPE", "x", 0)
    assert (said, last) == ([("ok", "SAY", n * 10**9) for n in range(1, 101)], ("done", ""))


def test_a_bad_row_of_a_script_fails_alone(loader, form):
    cases = [
        ({"n": 1}, "ok"),
        ({"n": 2**60}, f"unsure: {INEXACT}"),
        ({}, "unknown argument"),
        ({"n": math.nan}, "unknown argument"),
        ({"n": math.inf}, "infinite value in n"),
        ({"page": "other"}, "unknown category in page"),
        ({"page": ""}, "missing page"),
        ({"email": b"\xff"}, "unknown category in email"),
    ]
    runs = run_steps(loader, form, [{"email": "x"}] * len(cases), [row for row, _ in cases])
    assert [run[1][0] for run in runs] == [status for _, status in cases]
    row = {"email": "x", "page": "form", "n": 1, "state": ""}
    mark = loader.predict(form, "step", [row])[0]["state"].split(".")[0]
    made_up = ["1\n", "99\n1\n", '"a"\n1\n', "-1\n1\n", "1e999\n1\n", "1\n1\n" * 2000, "1\n7\n"]
    states = [state.decode() for state in seal(mark, tf.constant(made_up)).numpy()]
    assert base64.urlsafe_b64decode(states[-1][13:-12] + "==") == b"1\n7\n"
    answers = loader.predict(form, "step", [{**row, "state": state} for state in states])
    assert [one["status"] for one in answers] == ["malformed state"] * 6 + ["ok"]


def to_inputs(spec, observations):
    def cells(field, value, shape):
        if shape:
            return [cells(field, cell, shape[1:]) for cell in value or [None] * shape[0]]
        if not field.categories:
            return math.nan if value is None else float(value)
        index = index_values(field.categories).get(value_key(value))
        return (value or "") if index is None else category_texts(field.categories)[index]

    return {
        input_names(spec)[f.name]: [cells(f, seen.get(f.name), f.shape) for seen in observations]
        for f in spec.fields
    }


def test_random_scripts_step_as_in_the_interpreter(seeds=range(100, 106)):
    names, statuses = [name for name in HOSTILE_NAMES if name != "\ud800"], set()
    for seed in seeds:
        script, spec, observations = draw_case(seed, names=names, steps=60)
        signature = ScriptStep(script, spec).signature()
        step = tf.function(signature.function, autograph=False)
        runs = [ScriptRun(Interpreter(script), spec.programs[0].name) for _ in range(6)]
        states = [""] * len(runs)
        for first in range(0, len(observations), len(runs)):
            seen = observations[first : first + len(runs)]
            inputs = {**to_inputs(spec, seen), "state": states}
            outputs = step(
                {k: tf.constant(np.array(v, signature.example[k].dtype)) for k, v in inputs.items()}
            )
            states = list(outputs["state"].numpy())
            for row, run in enumerate(runs):
                if run.status is not None:
                    continue
                operation = run.step(seen[row])
                status = outputs["status"][row].numpy().decode()
                if run.status in (npl_tf.Status.STACK_OVERFLOW, npl_tf.Status.OUT_OF_STEPS):
                    assert status == "out of steps"  # a served step gives up sooner
                    continue
                sure = "ok" if operation else str(run.status)
                unsure = run.doubt and sure != "unknown argument"
                assert status == (f"unsure: {run.doubt}" if unsure else sure), seed
                assert outputs["operation"][row] == (operation.name if operation else "")
                arguments = json.loads(outputs["arguments"][row].numpy())
                assert repr(arguments) == repr(list(operation.args if operation else ())), seed
                statuses.add(status.split(":")[0])
    assert statuses >= {"ok", "done", "unsure"}


def test_whole_runs_use_the_script_unless_the_network_is_chosen(loader, tmp_path):
    model_of(npl_tf.Expression().spec, EXPRESSION).save(file := tmp_path / "model.keras")
    for options in ([], ["--engine", "network"]):
        assert npl("export", file, tmp_path, *options).status == 0
    rows = [{"expression": text} for text in ("1+2*3", "0", "+")]
    answers = loader.predict(tmp_path / "1", "trace", rows)
    assert [(one["bracketed"], one["status"]) for one in answers] == [
        ("(1+(2*3))", "ok"),
        ("0", "unsure: it never met a zero"),
        ("", "not an expression"),
    ]
    assert json.loads(answers[1]["actions"]) == [{"op": "EMIT", "args": ["0"]}, {"return": True}]
    (described,) = loader.predict(tmp_path / "2", "describe", [{"any": ""}])
    assert json.loads(described["json"])["engine"] == "network"
    assert loader.predict(tmp_path / "2", "trace", rows)[0]["bracketed"] != "(1+(2*3))"


def test_a_users_task_brings_its_own_requests(loader, tmp_path):
    reverse = program(
        start(of("if", of("==", field("letter"), None), END, 1)),
        do("NEXT", then=2),
        enter("REVERSE", then=3),
        do("BACK", then=4),
        do("SAY", field("letter"), then=END),
    )
    model_of(Reverse.spec, Script({"REVERSE": reverse})).save(file := tmp_path / "model.keras")
    assert npl("export", file, tmp_path, "--task", ROOT / "examples/reverse_task.py").status == 0
    words = ["badcafe", "", "xyz", "a" * 501, "ab" * 250]
    answers = loader.predict(tmp_path / "1", "serving_default", [{"word": w} for w in words])
    assert [(one["reversed"], one["status"]) for one in answers] == [
        ("efacdab", "ok"),
        ("", "ok"),
        ("", "unknown letter"),
        ("", "the word is too long"),
        ("ba" * 250, "ok"),
    ]
    assert_error(npl("export", file, tmp_path, "--task", "addition"), "not trained on the task")


OPEN_SPEC = Spec(
    [
        Field("email", categories=["bot", OTHER]),
        Field("box", categories=["bot", Placeholder("email"), OTHER]),
        Field("time", low=1.7e9, high=1.7e9 + 9, origin=1_700_000_000),
        Field("map", shape=[2, 3]),
    ],
    [Symbol("TYPE", [["bot", Placeholder("email"), OTHER], [Placeholder("time"), OTHER]])],
    [Symbol("MAIN")],
)


def test_the_served_network_sees_open_values_as_the_codec_does():
    seen = [
        {"email": email, "box": box, "time": 1_700_000_000.25 + len(box or "")}
        for email in (None, "bot", 'a"')
        for box in (None, "bot", 'a"', "else")
    ]
    inputs = to_inputs(OPEN_SPEC, seen)
    fields = {
        f.name: FieldInput(
            f, f.name, tf.constant(inputs[f.name], tf.string if f.categories else tf.float64), False
        )
        for f in OPEN_SPEC.fields
    }
    rows = tf.concat([one.columns(fields) for one in fields.values()], axis=1)
    np.testing.assert_array_equal(rows, Codec(OPEN_SPEC).encode_observations(seen))


def test_the_served_network_copies_fields_into_arguments(loader, tmp_path):
    model = model_of(OPEN_SPEC, None)
    bias = np.zeros(model.controller.choices.size)
    bias[[0, model.controller.choices.slot_columns(npl_tf.op("").kind, 0, 0)[1]]] = 1
    for weight in model.weights:
        weight.assign(bias if weight.name == "output_bias" else weight * 0)
    path = npl_tf.publish(model, tmp_path)
    row = {"box": "", "time": 1_700_000_003, "map": [[0] * 3] * 2, "state": ""}
    *answers, absent = loader.predict(path, "step", [{**row, "email": e} for e in [*TEXTS, ""]])
    assert [json.loads(one["arguments"]) for one in answers] == [[e, row["time"]] for e in TEXTS]
    assert (absent["status"], absent["operation"]) == ("unknown argument", "")
    with pytest.raises(RuntimeError, match="not compatible"):
        loader.predict(path, "step", [{**row, "email": "", "map": [[0] * 2] * 3}])


def test_the_script_is_exported_as_a_module_under_the_same_rules(tmp_path):
    model = model_of(FORM_SPEC, FORM)
    model.assessment = Assessment(verdict="not learned")
    model.save(file := tmp_path / "model.keras")
    words = "export", file, "--python", tmp_path / "policy.py"
    assert_error(npl(*words), "did not learn", "--force")
    assert "warning: the model did not learn" in npl(*words, "--force").err
    assert_error(npl(*words, "--force"), "--overwrite")
    assert_error(npl("export", file), "either")
    assert runpy.run_path(words[-1])["Executor"]().step({"page": "form"}).name == "NEXT"
