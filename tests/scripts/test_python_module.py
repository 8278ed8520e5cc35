"""The exported module: against the interpreter, and as a user's program meets it."""

import ast
import dataclasses
import itertools
import logging
import subprocess
import sys
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from random_scripts import HOSTILE_NAMES, cases
from sample_scripts import (
    ADDITION,
    ADDITION_SPEC,
    equals,
    field,
    node,
    program,
    spec_of,
    start,
    when,
)

from npl_tf.scripts.interpreter import Interpreter, ScriptRun
from npl_tf.scripts.printing import python_module
from npl_tf.scripts.script import END, Script
from npl_tf.traces.observations import observation_checker
from npl_tf.traces.outcomes import Status
from npl_tf.traces.spec import Field
from npl_tf.traces.trace import OP, PUSH


def executor_of(script, spec):
    names = {"__name__": "policy"}
    with warnings.catch_warnings(action="error"):
        exec(python_module(script, spec).encode(), names)
    return names["Executor"]


def assert_like_interpreter(script, spec, observations):
    executor_class, interpreter = executor_of(script, spec), Interpreter(script)
    for top in script.programs:
        executor, run = executor_class(program=top, max_depth=20), None
        for seen in observations:
            if run is None or run.status is not None:
                run, doubt = ScriptRun(interpreter, top, max_depth=20), None
                executor.reset()
            # `repr` tells True from 1, and 1 from 1.0.
            assert repr(executor.step(seen)) == repr(run.step(seen))
            doubt = doubt or run.doubt
            assert (executor.status, executor.doubts) == ([run.status], [doubt])
            assert repr(executor.calls) == repr([run.calls])
            if run.status == Status.OUT_OF_STEPS:  # which takes long
                break


@settings(max_examples=200)
@given(cases())
def test_random_scripts_act_as_in_the_interpreter(case):
    assert_like_interpreter(*case)


@settings(max_examples=40)
@given(cases())
def test_random_scripts_act_the_same_when_their_fields_are_required(case):
    script, spec, observations = case
    fields = [dataclasses.replace(one, required=not one.shape) for one in spec.fields]
    filled = [
        seen | {f.name: (*f.categories, 2)[0] for f in fields[:5] if seen.get(f.name) is None}
        for seen in observations
    ]
    assert_like_interpreter(script, dataclasses.replace(spec, fields=fields), filled)


def test_code_too_deep_for_python_still_compiles():
    loops = [
        node(OP, "A", i, then=when(equals("x", i), min(i + 1, 30), i - 1 or END))
        for i in range(1, 31)
    ]
    nested = END
    for index in range(1, 111):
        nested = when(("<", field("x"), ("const", index)), nested, index)
    ladder = [node(OP, "B", i, then=min(i + 1, 110) if i % 2 else nested) for i in range(1, 111)]
    script = Script({"LOOPS": program(start(1), *loops), "IFS": program(start(nested), *ladder)})
    assert_like_interpreter(script, spec_of(Field("x")), [{"x": x} for x in [*range(1, 31), 0, 99]])


def test_names_and_values_stay_data():
    names = list(HOSTILE_NAMES)
    programs = {
        name: program(
            start(1, updates=tuple((i, field(one)) for i, one in enumerate(names))),
            node(OP, name, name, *(("variable", i) for i in range(len(names))), then=2),
            node(PUSH, following, then=END),
            variables=names,
        )
        for name, following in zip(names, names[1:] + names[:1], strict=True)
    }
    spec = spec_of(*(Field(name, categories=[name]) for name in names))
    executor = executor_of(Script(programs), spec)()
    for name in names:
        assert executor.step({one: one for one in names})[1:] == (name, (name, *names))
    assert python_module(Script(programs), spec).replace("\n", "").isprintable()


def test_it_runs_alone_on_the_standard_library(tmp_path):
    source = python_module(ADDITION, ADDITION_SPEC)
    imports = [n for n in ast.walk(ast.parse(source)) if isinstance(n, ast.Import | ast.ImportFrom)]
    assert {ast.unparse(n).split()[1].split(".")[0] for n in imports} <= sys.stdlib_module_names
    (tmp_path / "policy.py").write_text(source, encoding="utf-8")
    code = (
        "import policy; executor = policy.Executor()\n"
        "for seen in {'a': 7, 'b': 5}, {'a': 7, 'b': 5}, {}, {}: print(executor.step(seen))\n"
        "print(executor.status[0])"
    )
    result = subprocess.run([sys.executable, "-SE", "-c", code], cwd=tmp_path, capture_output=True)
    assert result.stdout.decode().splitlines() == [
        *("WRITE(out, 2)", "WRITE(carry, 1)", "LSHIFT", "None", "done")
    ]


def test_the_stack_holds_ten_thousand_frames():
    down = program(
        start(when(equals("x", 0), END, 1)), node(OP, "DOWN", then=2), node(PUSH, "MAIN", then=END)
    )
    executor = executor_of(Script({"MAIN": down}), spec_of(Field("x")))(2)
    for _ in range(9_999):
        executor.step_all([{"x": 1}, {"x": 1}])
    assert [str(one) for one in executor.step_all([{"x": 0}, {"x": 1}])] == ["None", "DOWN"]
    assert len(executor.calls[1]) == 10_000
    assert executor.step_all([{"x": 1}, {"x": 1}]) == [None, None]
    assert executor.status == [Status.DONE, Status.STACK_OVERFLOW]
    executor.reset([1])
    assert executor.status == [Status.DONE, None]


def test_a_doubt_is_kept_and_logged_once_a_run(caplog):
    executor = executor_of(ADDITION, ADDITION_SPEC)()
    for run in (1, 2):
        executor.reset()
        assert executor.doubts == [None]
        for _ in range(7):
            assert executor.step({"a": 20})
        assert executor.doubts == ["ADD1 never met such a column"]
        assert [record.levelno for record in caplog.records] == [logging.WARNING] * run


@pytest.fixture(scope="module")
def copier():
    fields = [
        Field("n", required=True),
        Field("door", categories=["open", 1]),
        Field("word", categories=["a"]),
        Field("note", categories=["a"], open=True),
        Field("grid", categories=[0, 1], shape=[2, 2]),
        Field("7"),
    ]
    args = field("n"), field("word"), ("field", "grid", ("const", 1), ("const", 0)), field("7")
    main = program(
        start(1),
        node(OP, "FIRST", *args, then=when(equals("door", "open"), END, 2), optional=(1, 2, 3)),
        node(OP, "SECOND", then=END),
    )
    return executor_of(Script({"MAIN": main}), spec_of(*fields))


@pytest.mark.parametrize(
    ("seen", "message"),
    [
        ({}, "missing field 'n'"),
        ({"n": None}, "missing field 'n'"),
        ({"n": 1, "dor": "open"}, "unknown field 'dor'"),
        ({"n": 1, "door": "ajar"}, "unknown category 'ajar' in field 'door'"),
        ({"n": 1, "door": True}, "unknown category True in field 'door'"),
        ({"n": "1"}, "field 'n' changes kind"),
        ({"n": True}, "field 'n' changes kind"),
        ({"n": float("nan")}, "field 'n' is NaN"),
        ({"n": 10**400}, "field 'n' is NaN, infinite or beyond"),
        ({"n": [1]}, "field 'n' changes shape"),
        ({"n": {}}, "field 'n' holds a dict"),
        ({"n": 1, "grid": [[0, 1], [0]]}, "field 'grid' changes shape"),
        ({"n": 1, "grid": [0, 1]}, "field 'grid' changes shape"),
        (({"n": 1}, {}), "must be a dictionary"),
    ],
)
def test_a_bad_observation_is_named_and_leaves_the_run_usable(copier, seen, message):
    executor, pair = copier(), copier(2)
    with pytest.raises(ValueError, match=message):
        executor.step(seen)
    assert executor.step({"n": 1}).name == "FIRST" and executor.errors == [None]
    refused, operation = pair.step_all([seen, {"n": 1}])
    assert (refused, operation.name, pair.status) == (None, "FIRST", [None, None])
    assert message in pair.errors[0]


def test_numpy_values_new_text_and_numeric_keys_are_accepted(copier):
    seen = {"n": np.float32(3), "word": np.str_("new"), "note": "new", "grid": np.eye(2, dtype=int)}
    operation = copier().step({**seen, 7: np.int64(4), "unknown but absent": None})
    assert repr(operation.args) == "(3, 'new', 0, 4)"


def test_it_refuses_the_same_observations_as_the_library():
    values = [None, 0, 1.0, 0.5, 2**70, 1e39, float("nan"), True, "a", "b", b"a", {}, np.int8(1)]
    values += [[], [None, None], [0, None], ("a", "a"), [[0], 1], [True, 1], np.zeros(2)]
    kinds = [{}, {"categories": ["a", 0, 1]}, {"categories": [True]}]
    kinds.append({"categories": ["a"], "open": True})

    def refuses(step, value):
        try:
            step({"x": value})
        except ValueError:
            return True
        return False

    for kind, shape, required in itertools.product(kinds, [(), (2,)], [False, True]):
        spec = spec_of(Field("x", **kind, shape=shape, required=required))
        executor_class = executor_of(Script({"MAIN": program(start(END))}), spec)
        for value in values:
            expected = refuses(observation_checker(spec), value)
            assert refuses(executor_class().step, value) == expected, (spec.fields, value)


def test_bad_options_are_refused(copier):
    with pytest.raises(ValueError, match="unknown program 'OTHER'"):
        copier(program="OTHER")
    with pytest.raises(ValueError, match="2 observations"):
        copier(2).step({"n": 1})
    with pytest.raises(ValueError, match="2 observations"):
        copier(2).step_all([{"n": 1}])
