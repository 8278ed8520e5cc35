"""Finds a stored model and reads its configuration, without TensorFlow."""

import contextlib
import json
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from npl_tf.errors import InputError
from npl_tf.runs.folder import MODEL, RunFolder
from npl_tf.scripts.script import Script
from npl_tf.traces.assessment import Assessment
from npl_tf.traces.spec import Spec

MODEL_VERSIONS = (1, 2)

_MODELS = ("NPL", "NeuralTuringMachine", "BitLSTM", "MemoryNetwork", "CharacterLSTM")
_REGISTERED = [f"npl_tf>{name}" for name in _MODELS]


class StoredScript(NamedTuple):
    script: Script
    spec: Spec
    assessment: Assessment | None


def model_file(path: str | Path) -> Path:
    """The `.keras` file of a run folder, or `path` if it is one."""
    path = Path(path)
    file = path if path.suffix == ".keras" and not path.is_dir() else path / MODEL
    if not file.is_file():
        stopped = RunFolder(path).checkpoint.exists()
        remedy = (
            "repeat its training command to finish it" if stopped else "make one with `npl train`"
        )
        raise InputError(f"there is no model at {path}; {remedy}")
    return file


@contextlib.contextmanager
def opening(file: Path) -> Iterator[dict[str, Any]]:
    """Yields a model's config.json. Any error, also in the `with` block, becomes `InputError`."""
    try:
        with zipfile.ZipFile(file) as archive:
            if archive.testzip() is not None:
                raise ValueError("wrong checksum")
            stored = json.loads(archive.read("config.json"))
        if stored["registered_name"] not in _REGISTERED:
            raise ValueError("another kind of model")
        yield stored
    except Exception as error:  # zip, JSON, HDF5 and Keras each have their own kinds
        for cause in (error, error.__cause__, error.__context__):
            if isinstance(cause, InputError):
                raise InputError(f"{file}: {cause}") from error
        raise InputError(
            f"{file} is damaged or is not an npl_tf model; restore it, or train again"
        ) from error


def read_calls(path: str | Path) -> list[list[Any]] | None:
    """The call graph that the model of a run folder or `.keras` file learned from, if known."""
    file = model_file(path)
    with opening(file) as stored:
        if stored["config"]["format_version"] == 1:
            return record_beside(file).get("calls")
        return (stored["config"]["assessment"] or {"data": {}})["data"].get("calls")


def read_columns(path: str | Path) -> dict[str, Any] | None:
    """How the model's own log was read, if it was trained on one."""
    with opening(model_file(path)) as stored:
        return (stored["config"].get("assessment") or {"data": {}})["data"].get("columns")


def record_beside(file: Path) -> dict[str, Any]:
    """The record of the run whose model is `file`. Empty if it is no run's."""
    return RunFolder(file.parent).read_record() if file.name == MODEL else {}


def read_script(path: str | Path) -> StoredScript:
    """The script of a run folder or `.keras` file. If it has none, `InputError` says why."""
    with opening(model_file(path)) as stored:
        config = stored["config"]
        if stored["registered_name"] != "npl_tf>NPL":
            raise InputError("a memory model has no script; use it with `npl memory`")
        if (version := config["format_version"]) not in MODEL_VERSIONS:
            raise InputError(f"the model has format version {version}; upgrade npl_tf to open it")
        if version == 1:
            raise InputError("the model is from before npl_tf learned scripts; train it again")
        assessment = config["assessment"] and Assessment(**config["assessment"])
        if config["script"] is None:
            raise InputError(f"the model has no script: {_why_no_script(assessment)}")
        return StoredScript(Script.of(config["script"]), Spec.of(config["spec"]), assessment)


def _why_no_script(assessment: Assessment | None) -> str:
    if assessment is None:
        return "only `npl train` and a recipe look for one"
    return assessment.no_script or "training did not look for one"
