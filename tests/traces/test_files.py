"""Reading and writing trace files, and inferring a Spec from them."""

import gzip
import json

import numpy as np
import pytest
from helpers import SPEC, random_trace, write_lines
from hypothesis import given
from hypothesis import strategies as st

from npl_tf import (
    RETURN,
    Codec,
    Field,
    InputError,
    Limits,
    Recorder,
    call,
    infer_spec,
    op,
    prepare,
    read_traces,
    write_traces,
)
from npl_tf.traces import files
from npl_tf.traces.examples import flatten
from npl_tf.traces.records import from_record, to_record

END = {"obs": {}, "return": True}
CLEAN = [
    {
        "id": "naïve 一",
        "meta": {"anything": [1, None, 2**70]},
        "steps": [
            {"obs": {"a": 4, "grid": [[1, 2], [3, 3]], "größe": "ß"}, "call": "走"},
            {"op": "WRITE", "args": ["out", 3]},
            {"obs": {"a": 3, "grid": None, "größe": True}, "return": True},
            {"return": True},
        ],
    },
    {"steps": [{"obs": {"a": None}, "op": "WRITE", "args": ["out", 7]}, END]},
]


def dump(records, **options):
    return "".join(json.dumps(record, **options) + "\n" for record in records)


TEXT = dump(CLEAN, ensure_ascii=False)
SAVED_AS = {
    "bom.jsonl": TEXT.encode("utf-8-sig"),
    "crlf.jsonl": TEXT.replace("\n", "\r\n").encode(),
    "blank.jsonl": ("\n \n" + TEXT.replace("\n", "\n\n\t\n")).encode(),
    "unterminated.jsonl": TEXT.strip().encode(),
    "escaped.jsonl": dump(CLEAN).encode(),
    "sorted.jsonl": dump(CLEAN, sort_keys=True).encode(),
    "floats.jsonl": TEXT.replace("3", "3.0").replace("3.04", "34").encode(),
    "nulls.jsonl": TEXT.replace('"op"', '"call": null, "return": false, "op"').encode(),
    "zipped.jsonl.gz": gzip.compress(TEXT.encode("utf-8-sig")),
}

shapes = st.recursive(
    st.text("O", max_size=3),
    lambda inner: st.lists(inner | inner.map("({})".format), max_size=3).map("".join),
).map("{})".format)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=2),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=1), inner, max_size=2)
    ),
    max_leaves=5,
)


@pytest.mark.parametrize("name", SAVED_AS)
def test_files_as_users_save_them_read_as_the_clean_one(name, tmp_path):
    (tmp_path / name).write_bytes(SAVED_AS[name])
    clean = prepare(read_traces(write_lines(tmp_path / "clean.jsonl", *CLEAN)))
    data = prepare(read_traces(tmp_path / name))
    assert repr(data.spec) == repr(clean.spec)
    for one, other in zip(data.train, clean.train, strict=True):
        np.testing.assert_array_equal(one["observations"], other["observations"])
        np.testing.assert_array_equal(one["actions"], other["actions"])


def test_writing_gives_back_what_was_read(tmp_path):
    odd = {"id": "\ud800\u2028", "program": "TOP", "annotated": True, "steps": [END]}
    source = write_lines(tmp_path / "in.jsonl", *CLEAN, odd)
    write_traces(tmp_path / "out.jsonl.gz", read_traces(source))
    lines = gzip.decompress((tmp_path / "out.jsonl.gz").read_bytes()).splitlines()
    assert list(map(json.loads, lines)) == [*CLEAN, odd]


def test_a_failed_write_leaves_the_old_file(tmp_path):
    target = write_lines(tmp_path / "out.jsonl", *CLEAN)
    with pytest.raises(InputError):
        write_traces(target, read_traces(write_lines(tmp_path / "in.jsonl", CLEAN[0], {})))
    assert len(list(read_traces(target))) == 2
    assert len(list(tmp_path.iterdir())) == 2


@given(shapes, st.integers(0, 100))
def test_traces_survive_json_and_arrays(shape, seed):
    trace = random_trace(shape, seed)
    again = from_record(json.loads(files.to_line(trace)))
    decoded = Codec(SPEC).decode(Codec(SPEC).encode(trace))
    assert repr(again.actions) == repr(decoded.actions) == repr(trace.actions)
    assert again.observations == trace.observations
    for one, other in zip(decoded.observations, trace.observations, strict=True):
        assert all(one[name] == value for name, value in other.items() if value is not None)
    assert to_record(from_record(to_record(trace.flat()))) == to_record(trace.flat())


@given(shapes)
def test_limits_of_a_run(shape):
    limits = Limits.of_run(Codec(SPEC).encode(random_trace(shape))["actions"])
    depths = [1 + shape[:i].count("(") - shape[:i].count(")") for i in range(len(shape))]
    assert limits.depth == max(depths)
    assert limits.transitions == max(map(len, shape[:-1].split("O")))
    assert limits.empty_calls == ("()" in shape)


@given(
    st.lists(
        st.dictionaries(st.sampled_from(["obs", "op", "call", "return", "args"]), json_values)
        | st.builds(lambda value: {"obs": {"f": value}, "op": "A"}, json_values)
        | st.builds(lambda value: {"obs": {}, "op": "B", "args": [value]}, json_values),
        max_size=3,
    )
)
def test_any_json_is_read_whole_or_refused_clearly(steps):
    try:
        data = prepare([from_record({"annotated": True, "steps": [*steps, END]}, "here")])
    except InputError as error:
        assert str(error).startswith(("here", "no trace performs"))
    else:
        assert len(data.train[0]["actions"]) == len(steps) + 1


def seeing(*values):
    return {"steps": [{"obs": {"f": value}, "op": "A"} for value in values]}


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"steps": [END, {"return": True}]}, "step 2: unbalanced return"),
        ({"steps": [{"op": "A"}, END]}, "step 1: missing observation"),
        ({"steps": [{"obs": {}, "op": "A"}, {"return": True}]}, "step 2: missing observation"),
        ({"steps": [{"obs": {}, "call": "P"}, {"return": True}]}, "step 2: .* never returns"),
        ({"steps": [{"obs": {}, "op": "A", "call": "P"}]}, "step 1: .* exactly one"),
        ({"steps": [{"obs": {}, "op": "A", "arg": [1]}]}, "step 1: unknown key 'arg'"),
        ({"steps": [{"obs": {}, "op": "WRITE", "args": [1]}]}, "step 1: .* 1 arguments here and 2"),
        ({"steps": [{"obs": {}, "op": "A", "args": [np.inf]}]}, "step 1: an argument must be"),
        ({"steps": [{"obs": {"a": 1}, "call": "P"}, END]}, "step 2: .* only an operation may"),
        ({"steps": [{"obs": {}, "call": "P"}] * 10_000}, "step 10000: .* limit of 10,000"),
        (seeing(1, "one"), "step 2: field 'f' changes kind.*--kind f=category"),
        (seeing("one", None, 1), "step 3: field 'f' changes kind"),
        (seeing(1, True), "step 2: field 'f' changes kind"),
        (seeing([1, 2], [1, 2, 3]), "step 2: field 'f' changes shape"),
        (seeing(1, [1]), "step 2: field 'f' changes shape"),
        (seeing([[1, 2], [3]]), "step 1: field 'f' changes shape"),
        (seeing(1, float("nan")), "step 2: field 'f' is NaN"),
        (seeing([1e39]), "step 1: field 'f' is NaN, infinite"),
        (seeing([{"nested": 1}]), "step 1: field 'f' holds a dict"),
        ({"steps": [END], "version": "1"}, '"version" must be the number 1 or 2, got .1.'),
        ({"steps": [END], "version": 3}, "needs a newer npl_tf"),
        ({"steps": []}, "no steps"),
        ([1], "must be an object"),
    ],
)
def test_errors_name_the_file_line_step_and_cause(record, message, tmp_path):
    path = write_lines(tmp_path / "demos.jsonl", CLEAN[0], record)
    with pytest.raises(InputError, match=f"demos.jsonl, line 2.*{message}"):
        prepare(read_traces(path))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("f.jsonl", b"\n\n", "f.jsonl: the file is empty"),
        ("f.jsonl", TEXT.encode()[:-9], "line 2: not JSON at column"),
        ("f.jsonl", TEXT.encode("utf-16"), "line 1: not UTF-8"),
        ("f.jsonl", b"[" * 100_000, "line 1: nested too deeply"),
        ("f.jsonl", b" " * 300_000, "line 1: longer than the limit"),
        ("f.jsonl.gz", gzip.compress(TEXT.encode())[:-20], "cannot be read"),
        ("f.jsonl", json.dumps(CLEAN).encode(), "line 1: the file is a JSON array"),
        ("f.jsonl", json.dumps(CLEAN, indent=2).encode(), "line 1: the file is a JSON array"),
        ("f.jsonl", TEXT.replace('"op"', '"op": "A", "op"').encode(), "line 1: duplicate key 'op'"),
        ("f.jsonl", TEXT.replace('"a": 4', '"a": 4, "a": 5').encode(), "duplicate key 'a'"),
    ],
    ids=range(10),
)
def test_unreadable_files(name, content, message, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_LINE_BYTES", 200_000)
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        prepare(read_traces(tmp_path / name))


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        ([3, None, 0.5], None, Field("f", low=0.5, high=3)),
        (["b", True, "a"], None, Field("f", categories=[True, "a", "b"])),
        ([[1, 2], None, [3, None]], None, Field("f", low=1, high=3, shape=[2])),
        ([[[2, 0.0]], [[5, 2]]], None, Field("f", categories=[0, 2, 5], shape=[1, 2])),
        ([[[2, 0]], [[0.5, 2]]], None, Field("f", low=0, high=2, shape=[1, 2])),
        ([2, 1.0, True], "category", Field("f", categories=[1, 2, True])),
        ([[[2, 0]]], "quantity", Field("f", low=0, high=2, shape=[1, 2])),
    ],
)
def test_kinds_are_inferred_or_set(values, kind, expected):
    traces = [from_record(seeing(value)) for value in values]
    assert infer_spec(traces, kinds={"f": kind} if kind else None).fields == (expected,)


def test_values_that_look_alike_are_refused_or_named(caplog):
    with pytest.raises(InputError, match="two Unicode forms"):
        infer_spec([from_record(seeing("caf\xe9", "cafe\u0301"))])
    infer_spec([from_record(seeing("a", "A", "wall"))])
    assert not caplog.text
    infer_spec([from_record(seeing("wall", "Wall "))])
    assert "both 'Wall ' and 'wall'" in caplog.text
    infer_spec([from_record(seeing("1", "-2.5"))])
    assert "numbers in quotes" in caplog.text


def test_only_flat_traces_are_held_out_and_none_is_lost():
    traces = [random_trace("(O))", seed) for seed in range(40)]
    data = prepare(traces[:8] + [trace.flat() for trace in traces[8:]])
    assert (len(data.train), len(data.validation)) == (36, 4)
    assert not any(example["annotated"] for example in data.validation)


def test_a_trace_with_something_of_its_own_is_not_held_out():
    traces = [random_trace("(O))"), *(from_record(seeing(f"kind {n}")) for n in range(16))]
    assert len(prepare(traces, kinds={"f": "category"}).train) == 17


def test_the_recorder_copies_what_it_sees():
    world = {"cells": np.zeros(2, int)}
    recorder = Recorder(lambda: world, program="TOP", id=1)
    with recorder.call("FILL", np.int64(1)):
        recorder.op("SET")
        world["cells"][0] = 1
    trace = recorder.finish()
    assert trace.actions == [call("FILL", 1), op("SET"), RETURN, RETURN]
    assert trace.observations == [{"cells": [0, 0]}, {"cells": [1, 0]}]
    assert (trace.program, trace.annotated, trace.extras) == ("TOP", True, {"id": 1})


def test_the_recorder_takes_numpy_keys_real_numbers_and_none():
    recorder = Recorder(lambda: {np.int64(1): 2}, meta={np.int32(3): "x"})
    recorder.op("SET", np.float32(0.5), None, 2.0)
    trace = recorder.finish()
    assert repr(trace.actions[0]) == repr(op("SET", 0.5, None, 2))
    assert trace.observations == [{"1": 2}] * 2
    assert json.loads(files.to_line(trace))["meta"] == {"3": "x"}
    assert Codec(infer_spec([trace])).encode_observations([{np.int64(1): 2}]).tolist() == [[2]]
    with pytest.raises(InputError, match="a key must be"):
        Recorder(lambda: {(1, 2): 0}).op("SET")


def test_what_is_written_is_strict_json():
    trace = from_record({"meta": {"loss": np.nan, "all": [np.inf, 1]}, "steps": [END]})
    assert files.to_line(trace).startswith(b'{"meta":{"loss":null,"all":[null,1]}')
    with pytest.raises(InputError, match="step 2: a number is NaN"):
        files.to_line(from_record(seeing(1, np.nan)))


def test_too_many_features_name_the_field_and_the_kind_that_works():
    traces = [from_record(seeing((np.arange(768).reshape(16, 16, 3) % 256).tolist()))]
    with pytest.raises(InputError, match=r"field 'f' has 768 cells.*--kind f=quantity"):
        infer_spec(traces)
    assert infer_spec(traces, kinds={"f": "quantity"}).fields[0].high == 255


def test_examples_keep_their_traces_and_share_equal_observations(tmp_path):
    record = {**seeing(1, 1, True), "annotated": True}
    record["steps"].append(END)
    path = write_lines(tmp_path / "f.jsonl", record)
    (example,) = prepare(read_traces(path), kinds={"f": "category"}).train
    assert repr([example["trace"]]) == repr(list(read_traces(path)))
    assert example["trace"].observations[0] is example["trace"].observations[1]
    assert not flatten(example)["trace"].annotated
