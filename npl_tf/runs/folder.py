"""The files that a training run leaves. Needs no TensorFlow, so mistakes are reported at once."""

from pathlib import Path
from typing import Any

from npl_tf.errors import InputError
from npl_tf.files.writing import read_record, write_record

FORMAT_VERSION = 1
MODEL = "model.keras"


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.model = self.path / MODEL
        self.record = self.path / "run.json"
        self.curves = self.path / "curves.png"
        self.checkpoint = self.path / "checkpoint.npz"

    def require_free(self) -> None:
        """Refuses a folder whose files training would replace, but for an unfinished run's."""
        files = [self.model] + [self.record, self.curves] * (not self.checkpoint.exists())
        for file in files:
            if file.exists():
                raise InputError(f"{file} exists already; choose another --out, or add --overwrite")

    def write_record(self, record: dict[str, Any]) -> None:
        write_record(self.record, FORMAT_VERSION, record)

    def read_record(self) -> dict[str, Any]:
        """What training recorded. Empty for a model that was saved from Python."""
        if not self.record.is_file():
            return {}
        return read_record(self.record, FORMAT_VERSION, "restore it, or train again")
