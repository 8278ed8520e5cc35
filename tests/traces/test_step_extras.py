"""What version 2 of trace files adds: no `obs`, nested fields, and a step's `time` and `meta`."""

import dataclasses
import json
from pathlib import Path

import pytest

import npl_tf
from npl_tf import RETURN, InputError, call, op
from npl_tf.traces.observations import observation_checker
from npl_tf.traces.records import from_record, to_record

END = {"return": True}
TIMED = [
    {"call": "GO", "time": 1},
    {**END, "time": 1.5},
    {"call": "GO", "time": 2},
    {"op": "F", "time": "2026-01-01T00:00:03Z", "meta": {"by": "kim"}},
    {**END, "meta": 4},
    {**END, "time": 5},
]


def test_obs_may_be_left_out_altogether():
    trace = from_record({"steps": [{"op": "A"}, {"op": "B"}, END]})
    assert (trace.actions, trace.observations) == ([op("A"), op("B"), RETURN], [{}, {}, {}])


def test_nested_objects_are_dotted_fields_in_a_file_and_at_run_time():
    seen = {"pos": {"x": 3, "deep": {"y": "a"}}}
    trace = from_record({"steps": [{"obs": seen, "op": "A"}, {"obs": seen, **END}]})
    assert trace.observations == [{"pos.x": 3, "pos.deep.y": "a"}] * 2
    assert observation_checker(npl_tf.infer_spec([trace]))(seen) == trace.observations[0]
    with pytest.raises(InputError, match=r"step 1: field 'pos\.x' is given twice"):
        from_record({"steps": [{"obs": {**seen, "pos.x": 1}, **END}]})


def test_time_and_meta_come_back_on_every_kind_of_step():
    assert to_record(from_record({"steps": TIMED})) == {"version": 2, "steps": TIMED}


def test_they_stay_with_their_steps_when_the_calls_change():
    flat = from_record({"steps": TIMED}).flat()
    assert to_record(flat)["steps"] == [TIMED[3], TIMED[5]]
    parsed = dataclasses.replace(flat, actions=[call("NEW"), op("F"), RETURN, RETURN])
    assert to_record(parsed)["steps"] == [{"call": "NEW"}, TIMED[3], END, TIMED[5]]


def test_a_file_of_version_1_is_written_as_it_was():
    file = Path(__file__).parents[1] / "data/format1/traces.jsonl"
    stored = list(map(json.loads, file.read_text().splitlines()))
    assert list(map(to_record, npl_tf.read_traces(file))) == stored


def test_each_call_has_one_confidence():
    record = {"version": 2, "call_confidence": [0.5, 1], "steps": TIMED}
    assert to_record(from_record(record)) == record
    assert "call_confidence" not in from_record(record).flat().extras
    with pytest.raises(InputError, match="a number for each of the 2 calls"):
        from_record({**record, "call_confidence": [0.5]})


def record_into(file, name):
    recorder = npl_tf.Recorder(id=name, append_to=file)
    recorder.op("A", time=1)
    return recorder.finish()


def test_a_recorder_appends_each_finished_trace(tmp_path):
    file = tmp_path / "demos.jsonl"
    traces = [record_into(file, name) for name in "ab"]
    assert list(npl_tf.read_traces(file)) == traces
    assert traces[0].step_extras == {0: {"time": 1}}


def test_a_line_that_a_crash_cut_short_spoils_no_other(tmp_path):
    file = tmp_path / "demos.jsonl"
    file.write_text('{"steps": [')
    trace = record_into(file, "a")
    torn, whole = file.read_text().splitlines()
    assert (torn, from_record(json.loads(whole))) == ('{"steps": [', trace)
