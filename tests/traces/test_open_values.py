"""Fields and arguments whose values hardly repeat."""

import json

import numpy as np
import pytest

from npl_tf import RETURN, Codec, Spec, Status, Trace, call, infer_spec, op, prepare
from npl_tf.traces.outcomes import Run
from npl_tf.traces.spec import OTHER, Placeholder


def form(n):
    actions = [op("type", "bot"), call("ROW", f"row {n}"), op("type", f"{n}@x"), op("key", n % 3)]
    seen = {"email": f"{n}@x", "page": "form", "title": "home" if n % 2 else f"title {n}"}
    return Trace([*actions, RETURN, RETURN], [seen] * 4, annotated=True)


def each(values, make):
    return [Trace([*make(value)[1:], RETURN], [make(value)[0]] * 2) for value in values]


SPEC = infer_spec(map(form, range(40)))


def test_open_vocabularies_hold_frequent_constants_copies_and_another_value():
    fields = {field.name: (field.open, field.categories) for field in SPEC.fields}
    assert fields == {
        "email": (True, (OTHER,)),
        "page": (False, ("form",)),
        "title": (True, ("home", OTHER)),
    }
    key, typing = SPEC.operations
    assert (key.slots, key.open_slots) == (((0, 1, 2),), (False,))
    assert (typing.slots, typing.open_slots) == ((("bot", Placeholder("email"), OTHER),), (True,))
    assert Spec.of(json.loads(json.dumps(SPEC.get_config()))) == SPEC


def test_new_values_are_encoded_as_what_they_copy():
    codec, trace = Codec(SPEC), form(1000)
    example = codec.encode(trace)
    assert example["actions"][:4, 2].tolist() == [0, 0, 1, 1]
    expected = [op("type", "bot"), call("ROW", None), *trace.actions[2:]]
    assert codec.decode_actions(example["actions"], trace.observations) == expected


@pytest.mark.parametrize("with_trace", [False, True])
def test_a_run_stops_before_another_value(with_trace):
    (example, *_) = prepare(map(form, range(40))).train
    if not with_trace:
        del example["trace"]
    run = Codec(SPEC).settle(Run(Status.DONE, example["actions"], None), example)
    assert (run.status, len(run.actions)) == (Status.UNKNOWN_ARGUMENT, 1)


def test_real_numbers_are_copied_and_chance_is_no_copy():
    rng = np.random.default_rng(0)
    rows = zip(rng.random(200).tolist(), *rng.integers(400, size=(2, 200)).tolist(), strict=True)
    spec = infer_spec(each(rows, lambda r: ({"x": r[0], "y": r[1]}, op("GO", r[0], r[2], None))))
    copied, unrelated, absent = spec.operations[0].slots
    assert (copied, absent) == ((Placeholder("x"), OTHER), (None,))
    assert unrelated[-1] == OTHER
    assert Placeholder("y") not in unrelated
    assert (spec.fields[0].open, spec.fields[0].categories) == (True, ())


def test_the_network_sees_whether_two_open_fields_are_equal():
    spec = infer_spec(
        each(range(30), lambda n: ({"a": f"{n}!", "b": f"{n + n % 2 * 100}!"}, op("A")))
    )
    seen = [{"a": "p", "b": "p"}, {"a": "p", "b": "q"}]
    entries = Codec(spec).encode_observations(seen)[:, 1].astype(int)
    assert [spec.fields[1].categories[entry] for entry in entries] == [Placeholder("a"), OTHER]


def test_no_number_of_values_hits_a_limit():
    values = [f"word {n}" for n in range(1500)]
    trace = Trace([op("SAY", v) for v in values], [*({"word": v} for v in values), {}])
    assert infer_spec([trace]).operations[0].slots == ((Placeholder("word"), OTHER),)
    ids = each(range(1500), lambda n: ({"id": n}, op("A")))
    assert infer_spec(ids, kinds={"id": "category"}).fields[0].categories == (0, OTHER)
    wide = Trace([op("SET", *[n] * 16) for n in range(900)], [{}] * 901)
    assert 0 < sum(infer_spec([wide] * 3).operations[0].open_slots) < 16
    image = each([np.arange(1600).reshape(40, 40)], lambda grid: ({"grid": grid}, op("A")))
    assert infer_spec(image).fields[0].high == 1599


def test_digits_stay_closed_even_if_each_is_seen_once():
    spec = infer_spec(each(range(10), lambda n: ({"digit": "abcdefghij"[n]}, op("WRITE", n))))
    assert not spec.has_open_slots
    assert not spec.fields[0].open
