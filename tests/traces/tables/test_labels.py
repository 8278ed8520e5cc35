"""Calls as columns of labels, as nested activities, and back out as new columns."""

import csv
import dataclasses

import pytest
from hypothesis import given
from hypothesis import strategies as st
from logs import outlines, saved

from npl_tf import RETURN, InputError, Log, Trace, call, op


def frame(**columns):
    """Cells are parted by spaces, and "." is an empty one."""
    return {name: [c.strip(".") for c in cells.split()] for name, cells in columns.items()}


def test_a_case_without_labels_is_flat_and_one_with_only_o_makes_no_call():
    log = Log(frame(case="1 2 3 3", op="a a a b", call_1=". O B-T ."))
    assert [trace.annotated for trace in log] == [False, True, True]
    assert outlines(frame(op="a b", call_1="B-T .")) == {None: "T[ a ] b"}


@pytest.mark.filterwarnings("error")
def test_tags_or_instances_part_two_calls_in_a_row():
    expected = {None: "T[ a b ] T[ c ]"}
    assert outlines(frame(op="a b c", t="B-T I-T B-T"), calls="t") == expected
    assert outlines(frame(op="a b c", t="T T T", n="1 1 2"), calls="t", instances="n") == expected


def test_plain_labels_say_what_they_cannot_tell():
    with pytest.warns(UserWarning, match="cannot tell two calls .* --instance"):
        found = outlines(frame(op="a b c d", t="T T U O", u="X X X ."), calls=["t", "u"])
    assert found == {None: "T[ X[ a b ] ] U[ X[ c ] ] d"}


@pytest.mark.parametrize(
    ("columns", "instances", "cause"),
    [
        ({"t": "B-T B-U I-T"}, [], "row 3: the call 'T' in 't' has ended .* cannot overlap"),
        ({"t": "B-T B-U I-U", "u": "B-X I-X ."}, [], "row 2: the call 'X' in 'u' .* overlap"),
        ({"t": "T T T", "n": "1 2 1"}, ["n"], "row 3: .* cannot overlap"),
        ({"t": "T U U", "u": "X X .", "n": "1 1 1"}, ["n", "n"], "row 2: .* cannot overlap"),
        ({"t": "B-T . .", "u": ". B-X ."}, [], "row 2: the call 'X' in 'u' is in no call of 't'"),
        ({"t": "B-T T ."}, [], "row 2: 'T' in 't' has no tag"),
    ],
)
def test_bad_labels_name_their_row(columns, instances, cause):
    calls = [name for name in columns if name != "n"]
    with pytest.raises(InputError, match=cause):
        outlines(frame(op="a b c", **columns), calls=calls, instances=instances)


def test_start_and_complete_are_one_operation_and_no_other_row_is_lost():
    log = frame(
        op="a b b a c d a",
        lifecycle="START start complete complete complete start suspend",
        v="1 . 2 9 3 4 5",
    )
    assert outlines(log, args="v") == {None: "a(1) b(2) c(3) d(4) a+suspend(5)"}


def test_either_row_of_an_operation_may_have_its_label():
    rows = {"op": "a a b b", "lifecycle": "start complete start complete"}
    assert outlines(frame(**rows, call_1=". B-T I-T I-T")) == {None: "T[ a b ]"}
    with pytest.raises(InputError, match="row 2: this label differs from that of its start"):
        outlines(frame(**rows, call_1="B-T B-U . ."))


def test_an_activity_that_encloses_others_is_a_call():
    log = frame(op="f f g g f h f", lifecycle="start start start complete complete . complete")
    assert outlines(log, nested=True) == {None: "f[ f[ g ] h ]"}
    with pytest.raises(InputError, match=r"row 3: 'f' completes while 'g'.* row 2.* overlap"):
        outlines(frame(op="f g f g", lifecycle="start start complete complete"), nested=True)
    with pytest.raises(InputError, match="row 1: 'f' never completes"):
        outlines(frame(op="f g", lifecycle="start complete"), nested=True)


names = st.sampled_from(["A", "B-A", "O", "=A", "A [1]", 'x,"y"'])
values = st.sampled_from([1, 0.5, None, True, "1", "a] [b"])
calls = st.builds(lambda name, args: call(name, *args), names, st.lists(values, max_size=2))
bodies = st.recursive(
    names.map(lambda name: [op(name)]),
    lambda inner: (
        st.builds(lambda one, body: [one, *body, RETURN], calls, inner)
        | st.builds(list.__add__, inner, inner)
    ),
    max_leaves=8,
)


def annotated(body, name):
    count = sum(action.kind == op("").kind for action in body)
    return Trace([*body, RETURN], [{}] * (count + 1), annotated=True, extras={"id": name})


@given(st.lists(bodies, min_size=1, max_size=3), st.sampled_from(["csv", "tsv", "parquet"]))
def test_any_trees_are_written_as_columns_that_read_back(tmp_path_factory, trees, ending):
    traces = [annotated(body, str(number)) for number, body in enumerate(trees)]
    rows = [(i, t.extras["id"], a.name) for t in traces for i, a in enumerate(t.operations)]
    _, cases, operations = zip(*sorted(rows), strict=True)
    file = tmp_path_factory.getbasetemp() / f"labelled.{ending}"
    Log({"case": cases, "op": operations}).write(file, traces)
    assert list(Log(file)) == traces


@given(bodies)
def test_any_tree_is_read_from_its_starts_and_completions(body):
    rows, running = [], []
    for action in body:
        if action != RETURN:
            running.append(action.name)
            rows.append((action.name, "start"))
        if action.kind != call("").kind:
            rows.append((running.pop(), "complete"))
    operations, phases = zip(*rows, strict=True)
    (trace,) = Log({"op": operations, "lifecycle": phases}, nested=True)
    assert trace.actions == [*(action._replace(args=()) for action in body), RETURN]


def test_a_labelled_log_keeps_every_row_and_cell_and_no_formula(tmp_path):
    rows = [
        ["Orders"],
        ["case", "op", "time", "lifecycle", "=note"],
        ["007", "=b", "3", "", "-1,5"],
        ["", "", "", "", ""],
        ["007", " a", "1", "start", "@SUM(1)"],
        ["007", " a", "2", "complete", "é\n1"],
        ["NA", "c", "1", "", "+1+1"],
    ]
    source, target = tmp_path / "log.csv", tmp_path / "labelled.csv"
    with source.open("w", encoding="cp1252", newline="") as stream:
        csv.writer(stream, delimiter=";").writerows(rows)
    log = Log(source, encoding="cp1252")
    first, second = log
    parsed = [
        dataclasses.replace(
            first,
            actions=[call("T"), op("a"), RETURN, op("=b"), RETURN],
            annotated=True,
            extras={"call_confidence": [0.975]},
        ),
        dataclasses.replace(second, extras={"error": "unknown"}),
    ]
    log.write(target, parsed)
    with target.open(encoding="cp1252", newline="") as stream:
        assert list(csv.reader(stream, delimiter=";")) == [
            ["Orders"],
            [
                *rows[1][:4],
                "'=note",
                "call_1",
                "call_1_confidence",
                "call_labelled_by",
                "call_note",
            ],
            ["007", "'=b", "3", "", "-1,5", "O", "", "person", ""],
            [""] * 9,
            ["007", " a", "1", "start", "'@SUM(1)", "B-T", "0,975", "person", ""],
            [*rows[5], "I-T", "0,975", "person", ""],
            ["NA", "c", "1", "", "'+1+1", "", "", "", "unknown"],
        ]
    assert outlines(target, encoding="cp1252") == {"007": "T[ a ] =b", "NA": "c"}
    with pytest.raises(InputError, match="not the traces of"):
        log.labelled(parsed[::-1])


def test_labels_that_are_there_are_never_replaced(tmp_path):
    log = Log(saved(tmp_path, "op,call_1\na,B-MINE\n"))
    tree = [call("EMPTY"), RETURN, call("T"), op("a"), RETURN]
    with pytest.warns(UserWarning, match=r"1 call\(s\) perform no operation"):
        (row,) = log.labelled([annotated(tree, "")]).to_pylist()
    added = {"call2_1": "B-T", "call2_1_confidence": 1, "call2_labelled_by": "person"}
    assert row == {"op": "a", "call_1": "B-MINE", **added}
