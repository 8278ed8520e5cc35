"""Training on a log that cannot be replayed, and what the model then does."""

import dataclasses
import json
import logging

import numpy as np
import pytest
from helpers import npl
from noisy_logs import noisy_traces

import npl_tf
from npl_tf.traces.preparation import prepare
from npl_tf.traces.spans import SpanCounts, spans_of
from npl_tf.traces.trace import OP, PUSH, RETURN, Trace, call, op
from npl_tf.traces.unknowns import TolerantCodec
from npl_tf.training import parser_choice
from npl_tf.training.parser_data import annotated_sample
from npl_tf.training.parser_fit import fit_parser
from npl_tf.training.report import Parsing

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("stack_parser")]

UNSEEN = noisy_traces(300, seed=1)
FLAT = [trace.flat() for trace in UNSEEN]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("noisy")
    npl_tf.write_traces(folder / "log.jsonl", noisy_traces(100, 60))
    assert npl("train", folder / "log.jsonl", "--out", folder / "run").status == 0
    return folder / "run"


@pytest.fixture(scope="module")
def model(run):
    return npl_tf.load(run / "model.keras")


def test_it_stops_early_and_its_estimate_holds(model):
    assessment, counts = model.assessment, SpanCounts()
    assert (assessment.verdict, assessment.steps) == ("parses only", 300)
    for trace, parsed in zip(UNSEEN, npl_tf.annotate(model, FLAT), strict=True):
        assert parsed.operations == trace.operations
        counts.add(spans_of(parsed.actions), spans_of(trace.actions))
    assert counts.f1 > 0.85
    assert abs(counts.f1 - assessment.parsing["span_f1"]) < assessment.parsing["margin"]


def test_it_warns_only_when_asked_to_act(run, tmp_path, caplog):
    with caplog.at_level(logging.WARNING, "npl_tf"):
        model = npl_tf.load(run)
        list(npl_tf.annotate(model, [UNSEEN[0].flat()]))
        assert not caplog.messages
        npl_tf.Executor(model)
    assert "did not learn to act" in caplog.text
    with pytest.raises(npl_tf.InputError, match="did not learn to act"):
        model.export(tmp_path / "served")


def test_confidence_is_the_share_of_calls_that_are_right(model):
    chances, right, traces = [], [], noisy_traces(1500, seed=1)  # for 500 unsure calls
    for trace, parsed in zip(traces, npl_tf.annotate(model, map(Trace.flat, traces)), strict=True):
        chances += parsed.extras["call_confidence"]
        right += [span in spans_of(trace.actions) for span in spans_of(parsed.actions)]
    chances, right = np.array(chances), np.array(right)
    assert right[chances >= 0.9].mean() >= 0.9
    assert right[chances < 0.9].mean() == pytest.approx(chances[chances < 0.9].mean(), abs=0.1)


def test_calls_get_their_arguments(model):
    flat = Trace([op("read", "net"), op("read", "disk"), RETURN], [{}] * 3)
    (parsed,) = npl_tf.annotate(model, [flat])
    assert [a for a in parsed.actions if a.kind == PUSH] == [
        call("FETCH", "net"),
        call("FETCH", "disk"),
    ]
    (found,) = npl_tf.parse(model, [npl_tf.Codec(model.spec).encode(flat)])
    assert npl_tf.Codec(model.spec).decode_actions(found.example["actions"]) == parsed.actions


@pytest.mark.parametrize("engine", [None, "network"])
def test_unknowns_are_parsed_and_marked(model, engine):
    operations = [op("reboot"), op("write"), op("flush"), op("read", "tape"), op("reboot")]
    traces = [Trace([*operations, RETURN], [{}] * 6), Trace(operations, [{}] * 6)]
    whole, cut_off = npl_tf.annotate(model, traces, engine=engine)
    assert whole.operations == operations
    assert ("NOTE", 1, 3) in spans_of(whole.actions)
    assert whole.extras["unknown"] == [
        "unknown operation 'reboot'",
        "unknown argument 'tape' of operation 'read'",
    ]
    assert [step["op"] for step in cut_off.extras["open_tree"] if "op" in step] == [
        one.name for one in operations
    ]


def test_an_unknown_category_counts_as_absent():
    spec = npl_tf.Spec(
        [npl_tf.Field("room", categories=["hall"], required=True)],
        [npl_tf.Symbol("a")],
        [npl_tf.Symbol("MAIN")],
    )
    trace = Trace([op("a"), RETURN], [{"room": "hall"}, {"room": "attic"}])
    example, unknown = TolerantCodec(spec).encode(trace)
    np.testing.assert_array_equal(example["observations"], [[0], [np.nan]])
    assert unknown == ["unknown category 'attic' in field 'room'"]


def test_the_commands(run, tmp_path):
    clear = Trace([op("write"), op("flush")] * 30 + [RETURN], [{}] * 61, extras={"id": "long"})
    odd = Trace([op("close"), op("reboot"), RETURN], [{}] * 3, extras={"id": "odd"})
    npl_tf.write_traces(path := tmp_path / "new.jsonl", [clear, UNSEEN[0], odd])
    status, out, err = npl("parse", run, path, "--least-sure", 5)
    assert status == 0
    assert [line.split("'")[-2] for line in out.splitlines()] == ["odd", "long"]
    assert "1 traces use something new" in err
    npl_tf.write_traces(path, UNSEEN[:20])
    scores = json.loads(npl("eval", run, path, "--json")[1])
    assert scores["span_f1"] > 0.8
    assert set(scores["programs"]) == {"BLOCK", "FETCH", "NOTE"}


def judged(traces):
    spec, train, _ = prepare(traces)
    fit = fit_parser(spec, train)
    return Parsing.of("stacks", fit.held_out, fit.baseline, False)


def test_one_short_trace_gives_no_estimate():
    parsing = judged([Trace([call("P"), op("a"), RETURN, op("b"), RETURN], [{}] * 3, "M", True)])
    assert parsing.span_f1 is None
    assert "too little was annotated" in parsing.warning


def test_one_long_trace_is_held_out_in_pieces():
    (trace,) = noisy_traces(1, depth=1, calls=(200, 201))
    pieces = annotated_sample(prepare([trace]).train)
    assert len(pieces) > 5
    assert sum((piece["actions"][:, 0] == OP).sum() for piece in pieces) == len(trace.operations)
    parsing = judged([trace])
    assert (parsing.calls, parsing.warning) == (len(spans_of(trace.actions)), None)


def test_calls_that_the_operations_say_nothing_about_are_a_failure():
    rng, traces = np.random.default_rng(0), []
    for _ in range(40):
        lengths = zip(rng.choice(list("PQRS"), 8), rng.integers(1, 9, 8), strict=True)
        actions = [a for name, n in lengths for a in [call(str(name)), *[op("a")] * n, RETURN]]
        trace = Trace([*actions, RETURN], [], annotated=True)
        traces.append(dataclasses.replace(trace, observations=[{}] * (len(actions) - 15)))
    assert judged(traces).failed


def test_a_parser_that_finds_no_call_does_not_win_by_its_few_errors():
    silent, bold = SpanCounts([(0, 0, 76)]), SpanCounts([(46, 227, 76)])
    assert parser_choice._errors(bold) < parser_choice._errors(silent) == 2 * 76
    assert parser_choice._errors(SpanCounts([(75, 76, 76)])) == pytest.approx(2)
