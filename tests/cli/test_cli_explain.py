"""`npl explain`, on models that were saved with a script that the test gives them."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from helpers import npl

import npl_tf
from npl_tf.runs.config import MODEL_VERSIONS
from npl_tf.scripts.printing import explain
from npl_tf.scripts.script import END, Doubt, Node, Program, Script
from npl_tf.traces.assessment import Assessment
from npl_tf.traces.trace import OP, PAD

DATA = Path(__file__).parents[1] / "data"
SPEC = npl_tf.Spec([npl_tf.Field("größe")], [npl_tf.Symbol("GO")], [npl_tf.Symbol("MAIN")])
DOUBT = Doubt(("==", ("field", "größe"), ("const", None)), "it was never absent")
NODES = Node(PAD, "", (), ("const", 1), doubts=(DOUBT,)), Node(OP, "GO", (), ("const", END))
SCRIPT = Script({"MAIN": Program(0, (), NODES)}, traces=3)
LEARNED = Assessment(verdict="learned", scores={"validation": {"exact": 1.0}})


def saved(folder, script, assessment):
    model = npl_tf.NPL(SPEC, npl_tf.Limits(), script=script)
    model.assessment = assessment
    model.save(folder / "model.keras")
    return folder


def test_it_prints_the_script_without_tensorflow(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    folder = saved(tmp_path, SCRIPT, LEARNED)
    assert npl("explain", folder) == (0, explain(SCRIPT), "")
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "npl_tf.cli",
        "explain",
        folder,
        "--doubts",
    ]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert r"if gr\xf6\xdfe is absent:" in result.stdout
    assert not {"tensorflow", "keras"} & set(result.stderr.split())


def test_it_shows_the_warning(tmp_path):
    assessment = Assessment(verdict="not learned", warning="annotate trace 7")
    status, out, err = npl("explain", saved(tmp_path, SCRIPT, assessment))
    assert (status, err) == (0, "warning: annotate trace 7\n") and "GO()" in out


def test_a_model_without_a_script_says_why(tmp_path):
    assessment = Assessment(verdict="approximate", no_script="traces 1 and 2 disagree")
    status, out, err = npl("explain", saved(tmp_path, None, assessment))
    assert (status, out) == (1, "") and "has no script" in err and "traces 1 and 2 disagree" in err


@pytest.mark.parametrize(
    ("path", "message"),
    [
        (DATA / "format1", "train it again"),
        (DATA / "format1-memory" / "copy", "a memory model has no script"),
        (DATA / "nothing", "there is no model"),
    ],
)
def test_other_folders_get_a_clear_error(path, message):
    status, _, err = npl("explain", path)
    assert status == 1 and message in err


@pytest.mark.parametrize(
    ("version", "message"), [(2, "is damaged"), (max(MODEL_VERSIONS) + 1, "upgrade npl_tf")]
)
def test_damaged_and_newer_files_are_refused(tmp_path, version, message):
    stored = {"registered_name": "npl_tf>NPL", "config": {"format_version": version}}
    with zipfile.ZipFile(tmp_path / "model.keras", "w") as archive:
        archive.writestr("config.json", json.dumps(stored))
    status, _, err = npl("explain", tmp_path)
    assert status == 1 and message in err
