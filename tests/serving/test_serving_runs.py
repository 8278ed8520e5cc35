"""The whole-run signatures in the C++ loader, against the decoder in this process."""

import json

import numpy as np
import pytest
import tensorflow as tf
from helpers import npl

import npl_tf
from npl_tf import Addition, Codec, Expression, Limits, NanoCraft
from npl_tf.tasks.addition import MAX_SERVED_DIGITS
from npl_tf.tasks.expression import MAX_SERVED_CHARACTERS
from npl_tf.traces.assessment import warning_of
from npl_tf.traces.records import to_step

ORDER = {"colour": "red", "material": "wood", "row": 1, "column": 2, "height": 3, "width": 4}


def assert_agreement(loader, model, path, task, problems, to_row, to_answer, engine=None):
    """In batches of many sizes, of which every other one also holds a bad row."""
    served, codec = [], Codec(task.spec)
    rows = list(map(to_row, problems))
    bad = {key: "?" if isinstance(value, str) else -1 for key, value in rows[0].items()}
    for index, batch in enumerate(np.split(np.array(rows), [1, 3, 20, 84, 300, 600])):
        served += loader.predict(path, "trace", [bad] * (index % 2) + list(batch))[index % 2 :]
    assert len(served) == 1000
    for answer, run in zip(served, npl_tf.solve(model, task, problems, engine=engine), strict=True):
        steps = list(map(to_step, codec.decode_actions(run.actions)))
        assert json.loads(answer.pop("actions")) == steps
        assert answer.pop("steps") == len(steps)
        done = run.status == npl_tf.Status.DONE
        good = f"unsure: {run.doubt}" if run.doubt else "ok"
        assert answer.pop("status") == (good if done else str(run.status))
        assert answer.pop("warning") == (warning_of(model.assessment) or "")
        assert not done or answer == to_answer(run.answer)
    assert loader.faults(path) == []


def statuses(loader, path, rows):
    return [row["status"] for row in loader.predict(path, "serving_default", rows)]


@pytest.fixture(scope="module", params=["script", "network"])
def engine(request):
    return request.param


@pytest.fixture(scope="module")
def sums(engine, adder, addition_export, tmp_path_factory):
    """An export of addition, for each engine."""
    if engine == "script":
        return addition_export
    return npl_tf.publish(adder, tmp_path_factory.mktemp("network"), engine=engine)


def test_1000_sums_agree(loader, adder, sums, engine):
    rng, task = np.random.default_rng(0), Addition()
    problems = [task.sample(rng, size) for size in rng.integers(1, 30, 1000)]
    assert_agreement(
        loader, adder, sums, task, problems, lambda p: p._asdict(), lambda a: {"sum": a}, engine
    )


def test_a_bad_operand_fails_its_own_row(loader, sums):
    operands = [
        "007",
        "",
        "1.5",
        "-1",
        "٣",
        "5\n",
        "1\0",
        b"\xff",
        "1" * (MAX_SERVED_DIGITS + 1),
        "0",
    ]
    answers = loader.predict(sums, "serving_default", [{"a": "0", "b": b} for b in operands])
    assert [(row["sum"], row["status"], row["steps"]) for row in answers] == [
        ("7", "ok", 10),
        ("", "b is empty", 0),
        *[("", "b is not a number", 0)] * 6,
        ("", f"b has over {MAX_SERVED_DIGITS:,} digits", 0),
        ("0", "ok", 10),
    ]
    assert statuses(loader, sums, [{"a": "", "b": "x"}]) == ["a is empty"]


def test_the_longest_operands_are_added(loader, sums):
    (row,) = loader.predict(sums, "serving_default", [{"a": "9" * MAX_SERVED_DIGITS, "b": "1"}])
    assert row["sum"] == "1" + "0" * MAX_SERVED_DIGITS


def test_eight_threads_get_what_they_get_alone(loader, sums):
    rng = np.random.default_rng(1)
    batches = [[Addition().sample(rng, 40)._asdict() for _ in range(n)] for n in range(1, 9)]
    alone = [loader.predict(sums, "trace", rows) for rows in batches]
    assert loader.predict_at_once(sums, "trace", batches) == alone


@pytest.mark.parametrize(("kind", "status"), [(0, "out of steps"), (1, "stack overflow")])
def test_a_run_at_its_limit_has_no_answer(loader, tmp_path, kind, status):
    """A model that writes a digit for ever, or calls for ever."""
    model = npl_tf.NPL(Addition().spec, Limits(), controller={"units": 2})
    bias = np.zeros(model.controller.choices.size)
    bias[[kind, model.controller.choices.slot_columns(npl_tf.op("").kind, 0, 0)[3]]] = 1
    for weight in model.weights:
        weight.assign(bias if weight.name == "output_bias" else weight * 0)
    model.export(tmp_path / "model")
    (row,) = loader.predict(tmp_path / "model", "serving_default", [{"a": "1", "b": "2"}])
    assert (row["sum"], row["status"]) == ("", status)


def test_1000_expressions_agree(loader, printer, expression_export):
    task, rng, model, path = Expression(), np.random.default_rng(0), printer, expression_export
    problems = [task.sample(rng, size) for size in rng.integers(12, size=1000)]
    assert_agreement(
        loader, model, path, task, problems, lambda p: {"expression": p}, lambda a: {"bracketed": a}
    )
    cases = {
        "1 + 2*3-4": ("((1+(2*3))-4)", "ok"),
        "((7))": ("7", "ok"),
        "": ("", "not an expression"),
        "12+3": ("", "not an expression"),
        "1+": ("", "not an expression"),
        "1)+(2": ("", "unbalanced brackets"),
        "1" + "+1" * 1100: ("", "stack overflow"),
        "(" * (MAX_SERVED_CHARACTERS + 1): ("", f"over {MAX_SERVED_CHARACTERS:,} characters"),
    }
    answers = loader.predict(path, "serving_default", [{"expression": text} for text in cases])
    assert [(row["bracketed"], row["status"]) for row in answers] == list(cases.values())


def test_1000_buildings_agree(loader, nanocraft_run, tmp_path):
    task, rng = NanoCraft(), np.random.default_rng(0)
    assert npl("export", nanocraft_run[0], tmp_path).status == 0

    def to_row(order):
        return {**order.building._asdict(), "placed": " ".join(str(order).split()[6:])}

    def to_answer(picture):
        names = {"..": ""} | {
            colour[0].upper() + material[0]: f"{colour} {material}"
            for colour in ("red", "green", "blue")
            for material in ("wood", "stone", "brick")
        }
        return {"blocks": [[names[cell] for cell in row.split()] for row in picture.splitlines()]}

    problems, path = [task.sample(rng, 6) for _ in range(1000)], tmp_path / "1"
    assert_agreement(loader, npl_tf.load(nanocraft_run[0]), path, task, problems, to_row, to_answer)
    changes = {
        "ok": [{}, {"placed": " 1,3  1,3\n"}],
        "unknown colour": [{"colour": "pink"}],
        "unknown material": [{"material": ""}],
        "the building is under 2x2, or off the grid": [
            *({"width": width} for width in (1, 5, 2**31 - 1, -(2**31))),
            *({"row": row} for row in (-1, 2**31 - 1)),
        ],
        "placed must list cells of the walls, such as 1,3 2,2": [
            {"placed": text} for text in ("2,3", "1,9", "x", "1,3 " * MAX_SERVED_CHARACTERS)
        ],
    }
    rows = [{**ORDER, "placed": "", **change} for group in changes.values() for change in group]
    assert statuses(loader, path, rows) == [key for key, group in changes.items() for _ in group]


def test_a_model_from_a_tasks_file_solves_its_problems(loader, expression_run, expression_export):
    assert npl("run", expression_run[0], "1+2*3").out == "(1+(2*3))\n"
    (row,) = loader.predict(expression_export, "serving_default", [{"expression": "1+2*3"}])
    assert (row["bracketed"], row["status"]) == ("(1+(2*3))", "ok")


def test_a_world_may_call_a_function_with_branches_that_was_traced_before(loader, adder, tmp_path):
    @tf.function(input_signature=[tf.TensorSpec([None, 4])])
    def unchanged(seen):
        return tf.cond(tf.size(seen) > 4, lambda: seen + 0, lambda: seen * 1)

    class Branching(Addition):
        def observe(self, state):
            return unchanged(super().observe(state))

    unchanged.get_concrete_function()
    path = npl_tf.publish(adder, tmp_path, task=Branching())
    assert loader.predict(path, "serving_default", [{"a": "958", "b": "47"}])[0]["sum"] == "1005"
