"""No command writes over an input or a run's file, or over another file unasked."""

from pathlib import Path

import pytest
from helpers import assert_error, npl, read_lines, write_lines

STEPS = [{"obs": {}, "call": "P"}, {"op": "A"}, {"obs": {}, "return": True}, {"return": True}]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("run", "other"):
        Path(name).mkdir()
    for name in ("run/model.keras", "run/run.json", "run/curves.png", "t.py", "old.png"):
        Path(name).write_text("precious")
    write_lines(Path("demos.jsonl"), {"steps": STEPS})
    Path("link.png").symlink_to("demos.jsonl")
    Path("curves.png").symlink_to("run/curves.png")
    Path("other/model.keras").symlink_to("../run/model.keras")
    Path("hard.jsonl").hardlink_to("demos.jsonl")


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("data addition --out demos.jsonl", "add --overwrite"),
        ("data t.py --out ./run/../t.py --overwrite", "the input t.py"),
        ("data addition --out run/run.json --overwrite", "a file of the run"),
        ("data addition --out run/checkpoint.npz", "a file of the run"),
        ("parse run demos.jsonl --out t.py", "add --overwrite"),
        ("parse run demos.jsonl --out hard.jsonl --overwrite", "the input demos.jsonl"),
        ("parse run/model.keras demos.jsonl --out run/model.keras --overwrite", "the input"),
        ("show demos.jsonl --out link.png", "the input demos.jsonl"),
        ("show run --out link.png", "exists already"),
        ("show demos.jsonl --out curves.png", "a file of the run"),
        ("memory show other run --out run/curves.png", "the input"),
        ("train run/run.json --out run --overwrite", "the input run/run.json"),
        ("train addition --out other --overwrite", "a file of the run"),
        ("memory train qa --data run/run.json --out run --overwrite", "the input"),
        ("reproduce --out demos.jsonl", "exists already"),
    ],
)
def test_nothing_is_lost(command, cause):
    before = contents()
    assert_error(npl(*command.split()), cause)
    assert contents() == before


def test_a_picture_replaces_a_picture_and_overwrite_a_trace_file():
    assert npl("show", "demos.jsonl", "--out", "old.png").status == 0
    assert Path("old.png").read_bytes().startswith(b"\x89PNG")
    options = "--digits 1 --traces 2 --out demos.jsonl --overwrite"
    assert npl("data", "addition", *options.split()).status == 0
    assert len(read_lines(Path("demos.jsonl").read_text())) == 2
