"""What an earlier release stored still opens. Never regenerate tests/data: add a folder."""

import shutil

import pytest
from helpers import FORMAT_1, SPEC, npl

import npl_tf
from npl_tf.runs.config import read_calls


def test_a_run_folder_and_trace_file_of_format_1(tmp_path):
    assert npl("run", FORMAT_1, 99958, 47).out == "100005\n"
    assert npl("eval", FORMAT_1, FORMAT_1 / "traces.jsonl", "--json").json["exact"] == 1
    assert npl("show", FORMAT_1, "--out", tmp_path / "graph.svg").status == 0


@pytest.mark.parametrize(
    ("name", "accuracy"),
    [("copy", 0.957), ("copy-lstm", 1), ("qa", 1), ("execute-memorise", 0.941)],
)
def test_memory_models_of_format_1_score_as_they_did(name, accuracy):
    scores = npl("memory", "eval", FORMAT_1.with_name("format1-memory") / name, "--json").json
    assert scores["accuracy"] == pytest.approx(accuracy, abs=0.01)


@pytest.mark.parametrize("name", ["", "model.keras"])
def test_a_model_of_format_1_gets_its_assessment_from_its_record(name, tmp_path, caplog):
    good = npl_tf.load(FORMAT_1 / name).assessment
    assert (good.verdict, good.steps, good.scores["validation"]["count"]) == ("learned", 2400, 40)
    assert (good.data["annotated"], good.data["data_seed"]) == (1, 0)
    assert not caplog.records
    record = shutil.copytree(FORMAT_1, tmp_path / "run") / "run.json"
    record.write_text(record.read_text().replace('"learned"', '"not learned"'))
    model = npl_tf.load(record.parent / name)
    model.warn_if_unreliable()
    assert ["did not learn" in message for message in caplog.messages] == [True]
    assert read_calls(record.parent / name) == good.data["calls"]


def test_a_record_is_not_taken_for_another_models(tmp_path, caplog):
    folder = shutil.copytree(FORMAT_1, tmp_path / "run")
    assert npl_tf.load(shutil.copy(folder / "model.keras", folder / "b.keras")).assessment is None
    npl_tf.NPL(SPEC, npl_tf.Limits()).save(folder / "model.keras")
    assert npl_tf.load(folder).assessment is None
    assert ["never assessed" in message for message in caplog.messages] == [True, True]


def test_a_bare_memory_model_knows_its_task_once_it_is_saved_again(tmp_path):
    folder = FORMAT_1.with_name("format1-memory") / "copy-lstm"
    npl_tf.load(folder).save(tmp_path / "bare.keras")
    bare, whole = (
        npl("memory", "eval", p, "--count", 8) for p in (tmp_path / "bare.keras", folder)
    )
    assert bare == whole
    assert bare.status == 0
