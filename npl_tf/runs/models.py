"""Loads and saves the model of a run folder."""

import json
import zipfile
from pathlib import Path
from typing import Any

import keras

from npl_tf.errors import InputError
from npl_tf.files.writing import replacing
from npl_tf.model.compiled import CompiledModel
from npl_tf.runs.folder import MODEL, RunFolder

_MODELS = ("NPL", "NeuralTuringMachine", "BitLSTM", "MemoryNetwork", "CharacterLSTM")
_REGISTERED = [f"npl_tf>{name}" for name in _MODELS]


def load(path: str | Path) -> Any:
    """Opens the model of a run folder, or a `.keras` file. It runs no code from either."""
    path = Path(path)
    file = path if path.suffix == ".keras" and not path.is_dir() else path / MODEL
    if not file.is_file():
        stopped = RunFolder(path).checkpoint.exists()
        remedy = (
            "repeat its training command to finish it" if stopped else "make one with `npl train`"
        )
        raise InputError(f"there is no model at {path}; {remedy}")
    try:
        with zipfile.ZipFile(file) as archive:
            if archive.testzip() is not None:
                raise ValueError("wrong checksum")
            if json.loads(archive.read("config.json"))["registered_name"] not in _REGISTERED:
                raise ValueError("another kind of model")
        return keras.saving.load_model(file, compile=False, safe_mode=True)
    except Exception as error:  # zip, JSON, HDF5 and Keras each have their own kinds
        for cause in (error, error.__cause__, error.__context__):
            if isinstance(cause, InputError):
                raise InputError(f"{file}: {cause}") from error
        raise InputError(
            f"{file} is damaged or is not an npl_tf model; restore it, or train again"
        ) from error


def save(folder: RunFolder, model: CompiledModel, record: dict[str, Any]) -> None:
    """Finishes a run. The model comes last, since a folder with a model counts as finished."""
    from npl_tf.plots import save_curves  # Matplotlib is slow to import, and loading needs none

    with replacing(folder.model) as temporary:
        model.save(temporary)
        save_curves(record["history"], folder.curves)
        folder.write_record(record)
    folder.checkpoint.unlink(missing_ok=True)
