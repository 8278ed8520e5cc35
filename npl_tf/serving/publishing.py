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
from npl_tf.traces.assessment import NOT_LEARNED

_TAKEN = (errno.EEXIST, errno.ENOTEMPTY, errno.ENOTDIR)


def export(model: CompiledModel, path: str | Path, *, force: bool = False) -> None:
    """Writes a SavedModel to `path`, which must be new or an empty folder."""
    path = Path(path).resolve()
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} exists already; remove it, or choose another path")
    with _staged(model, path.parent, force) as staged:
        staged.rename(path)


def publish(model: CompiledModel, folder: str | Path, *, force: bool = False) -> Path:
    """Writes a SavedModel as the next numbered version in `folder`, and returns its path.

    A model that did not learn its training data is refused, unless `force` is set.
    """
    folder = Path(folder)
    if (folder / "saved_model.pb").exists():
        raise InputError(f"{folder} is one version; name the folder that holds the versions")
    with _staged(model, folder, force) as staged:
        while True:
            names = [path.name for path in folder.iterdir()]
            versions = [int(name) for name in names if name.isascii() and name.isdigit()]
            try:
                return staged.rename(folder / str(max(versions, default=0) + 1))
            except OSError as error:  # another export may have taken that number
                if error.errno not in _TAKEN:
                    raise


@contextlib.contextmanager
def _staged(model: CompiledModel, folder: Path, force: bool) -> Iterator[Path]:
    if model.assessment and model.assessment.verdict == NOT_LEARNED and not force:
        raise InputError(
            "the model did not learn its training data, and a server would switch to it at once; "
            "to publish it all the same, add --force, or force=True in Python"
        )
    model.warn_if_unreliable()
    staged = folder / f".partial-{uuid.uuid4().hex}"
    staged.mkdir(parents=True)
    try:
        write_saved_model(model, staged)
        yield staged
    finally:
        shutil.rmtree(staged, ignore_errors=True)
