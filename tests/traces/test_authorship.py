import dataclasses
import json
from pathlib import Path

import pytest

from npl_tf import RETURN, InputError, Mark, Trace, call, infer_spec, op, read_traces
from npl_tf.traces import authorship
from npl_tf.traces.files import to_line
from npl_tf.traces.marks import calls_of, keeps_marks
from npl_tf.traces.records import from_record

A, B, P, Q = op("a"), op("b", 1), call("P", "x"), call("Q")
TREE = Trace([A, P, Q, B, A, RETURN, RETURN, B, RETURN], [{}] * 5, annotated=True)


def record(trace, **changes):
    return json.loads(to_line(trace)) | changes


def test_a_tree_keeps_marks_only_with_their_arguments_operations_and_nesting():
    assert calls_of(TREE.actions) == calls_of(TREE.actions[:5]) == [(P, 1, 3), (Q, 1, 3)]
    assert keeps_marks(TREE.actions, [Mark(Q, 1, 3)])
    assert keeps_marks(TREE.actions, [Mark(P, 1, 3), Mark(Q, 1, 3)])
    for marks in ([(Q, 1, 3), (P, 1, 3)], [(Q, 1, 3)] * 2, [(Q, 1, 4)], [(call("P", "y"), 1, 3)]):
        assert not keeps_marks(TREE.actions, [Mark(*mark) for mark in marks])


def test_marks_come_back_from_a_file_and_name_programs():
    partial = dataclasses.replace(TREE.flat(), marks=[Mark(P, 0, 3), Mark(Q, 1, 2)])
    written = record(partial)
    assert written["version"] == 2
    assert from_record(written) == from_record(written | {"marks": written["marks"][::-1]})
    assert from_record(written) == partial
    assert list(map(str, infer_spec([partial]).programs)) == ["'MAIN'", "'P'('x')", "'Q'"]


@pytest.mark.parametrize(
    ("marks", "message"),
    [
        ([("P", 0, 2), ("Q", 1, 3)], "'Q' from 1 to 3 outlasts"),
        ([("P", 2, 2)], "needs 0 <= start < end <= 4"),
        ([("P", 2, 5)], "needs 0 <= start < end <= 4"),
        ([("P", "0", 2)], "must be a list of objects"),
        ([("", 0, 2)], "must be text"),
    ],
)
def test_bad_marks_are_refused(marks, message):
    marks = [dict(zip(("call", "start", "end"), mark, strict=True)) for mark in marks]
    with pytest.raises(InputError, match=f"f, line 2: .*{message}"):
        from_record(record(TREE.flat(), marks=marks), "f, line 2")


def test_marks_beside_a_persons_tree_are_not_dropped_in_silence():
    assert from_record(record(TREE, marks=[{"call": "Q", "start": 1, "end": 3}])) == TREE
    with pytest.raises(InputError, match='the steps lack a call that "marks" has'):
        from_record(record(TREE, marks=[{"call": "Q", "start": 0, "end": 1}]))


def test_a_models_tree_becomes_a_persons_once_it_is_edited_or_claimed():
    extras = {"id": 1, "confidence": 1.0, "call_confidence": [1.0, 1.0]}
    parsed = authorship.signed(dataclasses.replace(TREE, extras=extras, marks=[Mark(Q, 1, 3)]))
    assert from_record(record(parsed)) == parsed
    given = authorship.without_model_labels(parsed)
    assert given == dataclasses.replace(TREE.flat(), extras={"id": 1}, marks=parsed.marks)

    edited = record(parsed)
    del edited["steps"][5], edited["steps"][2]
    assert authorship.is_person_labelled(from_record(edited))
    assert from_record(edited).extras == {"id": 1}
    assert authorship.is_person_labelled(from_record(record(parsed, labelled_by="person")))
    assert authorship.is_model_labelled(from_record(record(TREE, labelled_by="model")))
    with pytest.raises(InputError, match='must be "person" or "model"'):
        from_record(record(TREE, labelled_by="kim"))


def test_the_first_releases_parses_are_told_by_their_confidence():
    traces = list(read_traces(Path(__file__).parents[1] / "data/format1/parsed.jsonl"))
    assert all(trace.annotated and "confidence" in trace.extras for trace in traces)
    assert list(map(authorship.is_model_labelled, traces)) == [False, True]
