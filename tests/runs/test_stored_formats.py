"""What an earlier release stored still opens. Never regenerate tests/data: add a folder."""

import pytest
from helpers import FORMAT_1, npl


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
