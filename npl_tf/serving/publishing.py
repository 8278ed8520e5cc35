"""Puts a SavedModel in place whole. The server loads any numbered folder, complete or not."""

import contextlib
import errno
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path

from npl_tf.errors import InputError
from npl_tf.model.compiled import CompiledModel
from npl_tf.serving.saved_model import write_saved_model

_TAKEN = (errno.EEXIST, errno.ENOTEMPTY, errno.ENOTDIR)


def export(model: CompiledModel, path: str | Path) -> None:
    """Writes a SavedModel to `path`, which must be new or an empty folder."""
    path = Path(path).resolve()
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} exists already; remove it, or choose another path")
    with _staged(model, path.parent) as staged:
        staged.rename(path)


def publish(model: CompiledModel, folder: str | Path) -> Path:
    """Writes a SavedModel as the next numbered version in `folder`, and returns its path."""
    folder = Path(folder)
    if (folder / "saved_model.pb").exists():
        raise InputError(f"{folder} is one version; name the folder that holds the versions")
    with _staged(model, folder) as staged:
        while True:
            names = [path.name for path in folder.iterdir()]
            versions = [int(name) for name in names if name.isascii() and name.isdigit()]
            try:
                return staged.rename(folder / str(max(versions, default=0) + 1))
            except OSError as error:  # another export may have taken that number
                if error.errno not in _TAKEN:
                    raise


@contextlib.contextmanager
def _staged(model: CompiledModel, folder: Path) -> Iterator[Path]:
    staged = folder / f".partial-{uuid.uuid4().hex}"
    staged.mkdir(parents=True)
    try:
        write_saved_model(model, staged)
        yield staged
    finally:
        shutil.rmtree(staged, ignore_errors=True)
