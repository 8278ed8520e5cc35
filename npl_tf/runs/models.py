"""Loads and saves the model of a run folder."""

from pathlib import Path
from typing import Any

import keras

from npl_tf.errors import InputError
from npl_tf.files.writing import replacing
from npl_tf.model.compiled import CompiledModel
from npl_tf.runs.folder import DATA_SETTINGS, MODEL, RunFolder, model_file, stored_config
from npl_tf.traces.assessment import Assessment
from npl_tf.traces.outcomes import Scores
from npl_tf.training.report import Report, Verdict, memory_assessment

_MODELS = ("NPL", "NeuralTuringMachine", "BitLSTM", "MemoryNetwork", "CharacterLSTM")
_REGISTERED = [f"npl_tf>{name}" for name in _MODELS]


def load(path: str | Path) -> Any:
    """Opens the model of a run folder, or a `.keras` file, and warns if it is unreliable.

    It runs no code from either.
    """
    path = Path(path)
    file = model_file(path)
    if not file.is_file():
        stopped = RunFolder(path).checkpoint.exists()
        remedy = (
            "repeat its training command to finish it" if stopped else "make one with `npl train`"
        )
        raise InputError(f"there is no model at {path}; {remedy}")
    try:
        config = stored_config(file)
        if config["registered_name"] not in _REGISTERED:
            raise ValueError("another kind of model")
        model = keras.saving.load_model(file, compile=False, safe_mode=True)
    except Exception as error:  # zip, JSON, HDF5 and Keras each have their own kinds
        for cause in (error, error.__cause__, error.__context__):
            if isinstance(cause, InputError):
                raise InputError(f"{file}: {cause}") from error
        raise InputError(
            f"{file} is damaged or is not an npl_tf model; restore it, or train again"
        ) from error
    folder = RunFolder(file.parent)
    if config["config"]["format_version"] == 1 and file.name == MODEL and folder.record.is_file():
        try:
            model.assessment = _assessment_in(folder.read_record())
        except (KeyError, TypeError) as error:
            raise InputError(f"{folder.record} is damaged; restore it, or train again") from error
    model.warn_if_unreliable()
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
