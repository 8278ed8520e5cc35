import subprocess
import sys

from helpers import FORMAT_1, ROOT, assert_error, npl

import npl_tf

ORDERS = [ROOT / "examples/orders.csv", "--case", "order", "--call", "task"]


def test_suggested_traces_are_annotated_and_renamed_in_a_table(tmp_path):
    outline, out = tmp_path / "o.txt", tmp_path / "new.csv"
    index = npl("suggest", *ORDERS[:3], "--most", 1).out.splitlines()[1].split()[0]
    assert npl("outline", *ORDERS, "--index", index, 10, "--out", outline).status == 0
    before, heading, body = outline.read_text().rpartition("\ntrace 10 flat")
    heading += body[: body.index("\n")]
    body = body[body.index("\n") :].replace("\n    ", "\n        ")
    outline.write_text(f"{before}{heading}\n    ALL:{body}")
    result = npl("outline", *ORDERS, "--apply", outline, "--rename", "FETCH", "GET", "--out", out)
    assert "changes 1 of 11 traces: 10 (annotated)" in result.err
    traces = list(npl_tf.read_traces(out, case="order"))
    assert [str(trace.actions[0]) for trace in traces if trace.annotated] == ["GET", "GET", "ALL"]

    assert_error(npl("outline", *ORDERS, "--out", outline), "exists already")
    again = ["--apply", outline, "--out", outline, "--overwrite"]
    assert_error(npl("outline", *ORDERS, *again), "would replace the input")
    assert_error(npl("outline", *ORDERS, "--id", "Z"), "no trace with id 'Z'")
    assert_error(npl("outline", *ORDERS, "--out", tmp_path / "o.csv"), "name an outline *.txt")


def test_a_flat_trace_is_drawn(tmp_path):
    assert npl("show", *ORDERS, "--index", 10, "--out", tmp_path / "t.svg").status == 0
    assert ", flat" in (tmp_path / "t.svg").read_text()


def test_applying_needs_no_tensorflow_even_with_a_model(tmp_path):
    file, outline = FORMAT_1 / "parsed.jsonl", tmp_path / "o.txt"
    npl_tf.write_outline(outline, npl_tf.read_traces(file))
    code = "import sys; sys.modules['tensorflow'] = None; from npl_tf import cli; cli.main()"
    command = [sys.executable, "-c", code, "outline", file, FORMAT_1, "--apply", outline]
    assert subprocess.run(command, capture_output=True, check=True).stdout == file.read_bytes()
