import dataclasses

import pytest

import npl_tf
from npl_tf import RETURN, InputError, Log, Mark, call, op
from npl_tf.traces import authorship

P, Q, A = call("P"), call("Q", 1), op("a")
ROWS = {"case": ["x"] * 3, "op": ["a"] * 3}
TREE = [P, call("EMPTY"), RETURN, A, Q, A, RETURN, RETURN, A, RETURN]


def labelled(**changes):
    log = Log(ROWS)
    (flat,) = log
    parsed = dataclasses.replace(flat, actions=TREE, annotated=True, marks=[Mark(Q, 1, 2)])
    with pytest.warns(UserWarning, match="perform no operation"):
        cells = log.labelled([authorship.signed(parsed)]).to_pydict()
    return next(iter(Log(cells | changes)))


def test_a_question_mark_makes_a_cases_calls_marks():
    (trace,) = Log(ROWS | {"call_1": ["", "B-Q [1]", "?"]})
    assert not trace.annotated
    assert (trace.actions, trace.marks) == ([A, A, A, RETURN], [(Q, 1, 2)])
    for marks in ([Mark(Q, 1, 2)], [Mark(P, 0, 3), Mark(Q, 0, 3)]):
        partial = dataclasses.replace(trace, marks=marks)
        assert list(Log(Log(ROWS).labelled([partial]))) == [partial]


def test_a_models_labels_stay_a_models_and_keep_the_marks():
    trace = labelled()
    assert npl_tf.is_model_labelled(trace)
    assert trace.marks == [(Q, 1, 2)]
    assert labelled(call_marked=[None, 2.0, None]) == labelled(call_marked=["", "2.0", ""]) == trace


def test_a_mark_that_a_models_tree_lacks_is_written_in_its_place():
    (flat,) = log = Log(ROWS)
    partial = dataclasses.replace(flat, marks=[Mark(Q, 0, 2)])
    parsed = authorship.signed(dataclasses.replace(partial, actions=TREE, annotated=True))
    assert list(Log(log.labelled([parsed]))) == [partial]


def test_the_newest_labelled_output_is_read_at_every_depth():
    log = Log(ROWS | {"task": ["B-P", "O", "O"]}, calls=["task"])
    for marks in ([Mark(P, 0, 3)], [Mark(P, 0, 3), Mark(Q, 0, 3)], [], [Mark(Q, 1, 2)]):
        edited = dataclasses.replace(next(iter(log)).flat(), marks=marks)
        cells = log.labelled([edited])
        log = Log(cells, remembered=log.settings)
        assert list(log) == list(Log(cells)) == [edited]
    assert log.columns.calls == ("call4_1", "call4_2")
    assert next(iter(Log(cells, calls=["task"]))).actions[:3] == [P, A, RETURN]


@pytest.mark.parametrize(
    "changes",
    [
        {"call_1": ["B-P", "I-P", "I-P"]},
        {"call_2": ["", "B-Q [2]", ""]},
        {"call_labelled_by": ["model", "Person", ""]},
        {"call_labelled_by": ["", "", ""]},
    ],
)
def test_a_corrected_or_claimed_case_is_a_persons(changes):
    assert authorship.is_person_labelled(labelled(**changes))


def test_an_unknown_author_is_refused_with_its_row():
    with pytest.raises(InputError, match=r'row 2: .* must be "person" or "model"'):
        labelled(call_labelled_by=["model", "kim", "kim"])
