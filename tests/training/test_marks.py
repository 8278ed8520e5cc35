"""Parsers keep the calls that a person has marked, and learn from them."""

import dataclasses

import pytest
from noisy_logs import noisy_traces

import npl_tf
from npl_tf.traces.marks import calls_of, keeps_marks
from npl_tf.traces.trace import RETURN, Mark, Trace, call, op
from npl_tf.training.parser_fit import fit_parser

NOTE, LOGIN = [op("write"), op("flush")], [op("user"), op("password"), op("submit")]


def flat(operations, *marks):
    return Trace([*operations, RETURN], [{}] * (len(operations) + 1), marks=list(marks))


@pytest.fixture(scope="module")
def model():
    """Only marks show LOGIN."""
    traces = noisy_traces(52, depth=1)
    for index, trace in enumerate(traces[40:], 40):
        before, after = trace.operations, traces[index - 40].operations
        mark = Mark(call("LOGIN"), len(before), len(before) + 3)
        traces[index] = flat([*before, *LOGIN, *after], mark)
    spec, train, validation = npl_tf.prepare(traces)
    assert not validation
    model = npl_tf.NPL(spec, npl_tf.Limits.of(train))
    model.parser = fit_parser(spec, train).parser
    return model


def test_a_program_that_only_marks_show_is_found_elsewhere(model):
    (parsed,) = npl_tf.annotate(model, [flat([*NOTE, *LOGIN, *NOTE])])
    assert [(one.call.name, *one[1:]) for one in calls_of(parsed.actions)] == [
        ("NOTE", 0, 2),
        ("LOGIN", 2, 5),
        ("NOTE", 5, 7),
    ]


def test_the_other_calls_make_way_for_a_mark(model):
    mark = Mark(call("NOTE"), 2, 6)
    (parsed,) = npl_tf.annotate(model, [flat(NOTE * 4, mark)])
    assert [one[1:] for one in calls_of(parsed.actions)] == [(0, 2), (2, 6), (6, 8)]
    assert parsed.extras["call_confidence"][1] == 1


@pytest.mark.parametrize("engine", [None, "network"])
def test_every_door_keeps_marks_however_unlikely(model, engine):
    trace = flat(NOTE * 3, Mark(call("FETCH", "net"), 1, 4), Mark(call("LOGIN"), 2, 3))
    (parsed,) = npl_tf.annotate(model, [trace], engine=engine)
    assert keeps_marks(parsed.actions, trace.marks)
    assert len(parsed.extras["call_confidence"]) == len(calls_of(parsed.actions))
    codec = npl_tf.Codec(model.spec)
    (found,) = npl_tf.parse(model, [{**codec.encode(trace), "trace": trace}], engine=engine)
    assert keeps_marks(codec.decode_actions(found.example["actions"]), trace.marks)


def test_only_a_models_trees_are_parsed_again(model):
    odd = dataclasses.replace(flat(NOTE), annotated=True)
    models = dataclasses.replace(odd, extras={"labelled_by": "model"})
    kept, replaced = npl_tf.annotate(model, [odd, models], reparse=True)
    assert (kept.actions, npl_tf.is_model_labelled(kept)) == (odd.actions, False)
    assert (replaced.actions[0], npl_tf.is_model_labelled(replaced)) == (call("NOTE"), True)
    assert next(npl_tf.annotate(model, [models])).actions == odd.actions
