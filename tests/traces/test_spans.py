import pytest
from noisy_logs import noisy_traces

from npl_tf.traces.spans import SpanCounts, spans_of, with_calls
from npl_tf.traces.trace import RETURN, call, op

A, B = op("a"), op("b")


def test_empty_calls_have_no_span_and_open_ones_last_to_the_end():
    actions = [A, call("P"), call("E"), RETURN, B, call("Q"), A]
    assert spans_of(actions) == [("P", 1, 3), ("Q", 2, 3)]


def test_spans_give_their_tree_back():
    for trace in noisy_traces(30, depth=5):
        spans = spans_of(trace.actions)
        calls = [(call(name), start, end) for name, start, end in spans]
        actions = with_calls(trace.operations, calls, RETURN, True)
        assert spans_of(actions) == spans
        assert len(actions) == len(trace.operations) + 2 * len(spans) + 1


def test_a_cut_off_trace_leaves_its_last_calls_open():
    calls = [(call("P"), 0, 1), (call("Q"), 1, 2)]
    assert with_calls([A, B], calls, RETURN, False) == [call("P"), A, RETURN, call("Q"), B]
    assert with_calls([], [], RETURN, False) == []


def test_scores():
    counts = SpanCounts()
    assert counts.f1 is None
    counts.add([("P", 0, 2), ("P", 2, 3)], [("P", 0, 2), ("Q", 2, 3), ("Q", 3, 4)])
    assert counts.f1 == pytest.approx(0.4)
    assert counts.by_program() == {
        "P": {"precision": 0.5, "recall": 1.0, "calls": 1},
        "Q": {"precision": None, "recall": 0.0, "calls": 2},
    }


def test_a_few_right_calls_leave_a_wide_margin():
    few, many = SpanCounts([(2, 2, 2)] * 3), SpanCounts([(2, 2, 2)] * 3000)
    assert few.margin > 0.2
    assert many.margin < 0.001
