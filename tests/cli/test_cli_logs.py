"""The commands on tables."""

import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import assert_error, npl, read_lines
from logs import outlines, saved

import npl_tf

ORDERS = Path(__file__).parents[2] / "examples/orders.csv"
LOG = "order;activity;time;task\na;pick;10;B-T\nb;pick;5;\na;pack;12;I-T\na;send;13;\n"


def test_convert_says_how_it_read_the_columns(tmp_path):
    result = npl("convert", saved(tmp_path, LOG), "--case", "Order", "--call", "task")
    how = "4 events in 2 case(s); case 'order'; operation 'activity'; ordered by 'time'; calls"
    assert how in result.err
    steps = [{"op": "pick", "time": 5}, {"return": True}]
    assert read_lines(result.out)[1] == {"version": 2, "id": "b", "steps": steps}


@pytest.mark.parametrize(
    ("name", "text", "imported"),
    [("a.csv", LOG, "['pyarrow']"), ("a.jsonl", '{"steps": [{"op": "a"}]}', "[]")],
    ids=["table", "trace file"],
)
def test_convert_imports_only_what_it_needs(name, text, imported, tmp_path):
    code = (
        "import atexit, sys; from npl_tf.cli import main\n"
        "atexit.register(lambda: print([m for m in ('pyarrow', 'tensorflow') if m in sys.modules]))"
        "; main()"
    )
    command = [sys.executable, "-c", code, "convert", saved(tmp_path, text, name)]
    assert subprocess.check_output(command, text=True).splitlines()[-1] == imported


def test_no_command_loses_a_file_or_ignores_an_option(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log = saved(tmp_path, LOG)
    assert_error(npl("convert", tmp_path, "--out", log, "--overwrite"), "replace the input")
    assert_error(npl("convert", log, log, "--out", "two.csv"), "give one log")
    assert_error(npl("convert", log, "--out", "log.xes"), ".csv, .tsv or .parquet")
    assert_error(npl("convert", saved(tmp_path, "", "a.xlsx")), "save the spreadsheet as CSV")
    assert_error(npl("train", "addition", "--op", "x", "--out", "run"), "no column")
    for _ in range(2):
        assert npl("convert", log, "--decimal", ".", "--out", "a.jsonl", "--overwrite").status == 0
    assert_error(npl("convert", "a.jsonl", "--case", "x"), "are for tables")
    assert log.read_text() == LOG


def test_show_writes_chromes_format(tmp_path):
    out = tmp_path / "trace.json"
    npl("show", saved(tmp_path, LOG), "--case", "order", "--call", "task", "--out", out)
    events = json.loads(out.read_text())["traceEvents"]
    assert [(e["tid"], e["args"]["name"]) for e in events if e["ph"] == "M"] == [(1, "a"), (2, "b")]
    assert [(e["tid"], e["name"], e["ts"], e["dur"]) for e in events if e["ph"] == "X"] == [
        (1, "MAIN", 0, 4e6),
        (1, "T", 0, 3e6),
        (1, "pick", 0, 2e6),
        (1, "pack", 2e6, 1e6),
        (1, "send", 3e6, 1e6),
        (2, "MAIN", 0, 1000),
        (2, "pick", 0, 1000),
    ]


def test_a_bare_model_labels_a_new_log_with_no_option(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = ["--case", "order", "--obs", "items_left", "--call", "task"]
    assert npl("train", ORDERS, *options, "--steps", 100, "--out", "run").status == 0
    shutil.move("run/model.keras", "model.keras")
    rows = [row[:-1] for row in csv.reader(ORDERS.read_text().splitlines())]
    saved(tmp_path, "\n".join(map(",".join, rows)), "new.csv")
    assert npl("parse", "model.keras", "new.csv", "--out", "labelled.csv").status == 0
    written = list(csv.reader(Path("labelled.csv").read_text().splitlines()))
    assert [row[:-3] for row in written] == rows
    assert written[0][-3:] == ["call_1", "call_1_confidence", "call_labelled_by"]
    trees = outlines("labelled.csv", case="order")
    assert trees["A4"] == "FETCH[ walk pick ] FETCH[ walk pick ] SHIP[ pack send ]"
    assert all(map(npl_tf.is_model_labelled, npl_tf.read_traces("labelled.csv", case="order")))
    code = "import sys; sys.modules['tensorflow'] = None; from npl_tf import cli; cli.main()"
    for words in (["eval", "labelled.csv", "--json"], ["parse", "new.csv"]):
        command = [sys.executable, "-c", code, words[0], "model.keras", *words[1:]]
        without_tensorflow = subprocess.run(command, capture_output=True, check=True, text=True)
        assert without_tensorflow.stdout == npl(*command[3:]).out
    assert npl("eval", "model.keras", "labelled.csv", "--json").json["tree"] == 1
    assert npl("show", "model.keras", "new.csv", "--id", "A3", "--out", "a.json").status == 0
    assert '"name":"SHIP"' in Path("a.json").read_text()
