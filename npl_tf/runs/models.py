"""Loads and saves the model of a run folder."""

from pathlib import Path
from typing import Any

import keras

from npl_tf.files.writing import replacing
from npl_tf.model.compiled import CompiledModel
from npl_tf.runs.config import model_file, opening, record_beside
from npl_tf.runs.folder import DATA_SETTINGS, RunFolder
from npl_tf.traces.assessment import Assessment
from npl_tf.traces.outcomes import Scores
from npl_tf.training.report import Report, Verdict, memory_assessment


def load(path: str | Path) -> Any:
    """Opens the model of a run folder, or a `.keras` file, and warns if it is unreliable.

    It runs no code from either.
    """
    model = load_quietly(path)
    model.warn_if_unreliable(acting=False)
    return model


def load_quietly(path: str | Path) -> Any:
    file = model_file(path)
    with opening(file) as stored:
        model = keras.saving.load_model(file, compile=False, safe_mode=True)
        if stored["config"]["format_version"] == 1 and (record := record_beside(file)):
            model.assessment = _assessment_in(record)
    return model


def _assessment_in(record: dict[str, Any]) -> Assessment:
    """A model of format 1 holds none, but the record beside it has all the parts."""
    if "curriculum" in record:
        return memory_assessment(record["validation"], record["steps"], record["task"])
    train, validation = (record[key] and Scores(**record[key]) for key in ("train", "validation"))
    data = {key: value for key, value in record["settings"].items() if key in DATA_SETTINGS}
    report = Report(Verdict(record["verdict"]), train, validation, record["steps"])
    return report.assessment({**data, "calls": record["calls"]})


def save(folder: RunFolder, model: CompiledModel, record: dict[str, Any]) -> None:
    """Finishes a run. The model comes last, since a folder with a model counts as finished."""
    from npl_tf.plots import save_curves  # Matplotlib is slow to import, and loading needs none

    with replacing(folder.model) as temporary:
        model.save(temporary)
        save_curves(record["history"], folder.curves)
        folder.write_record(record)
    folder.checkpoint.unlink(missing_ok=True)
