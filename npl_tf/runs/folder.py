"""The files that a training run leaves. Needs no TensorFlow, so mistakes are reported at once."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from npl_tf.errors import InputError
from npl_tf.files.writing import read_record, write_record

FORMAT_VERSION = 1
MODEL = "model.keras"
# The options of `npl train` that choose its data.
DATA_SETTINGS = ("data_seed", "traces", "annotated", "set", "kind")


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.model = self.path / MODEL
        self.record = self.path / "run.json"
        self.curves = self.path / "curves.png"
        self.checkpoint = self.path / "checkpoint.npz"
        self.best = self.path / "best.keras"  # of a run whose loss stopped being finite
        self.lock = self.path / ".lock"

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other trainings out. The system releases the lock of a process that is killed."""
        is_new = not self.path.exists()
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            held = filelock.FileLock(self.lock).acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(
                f"another training is using {self.path}; wait, or choose another --out"
            ) from None
        try:
            with held:
                yield
        finally:
            with contextlib.suppress(OSError):
                self.lock.unlink(missing_ok=True)
                if is_new:
                    self.path.rmdir()  # only if it is empty

    def require_free(self) -> None:
        """Refuses a folder whose files training would replace, but for an unfinished run's."""
        files = [self.model] + [self.record, self.curves, self.best] * (
            not self.checkpoint.exists()
        )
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
