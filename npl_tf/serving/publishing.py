"""Puts a SavedModel in place whole. The server loads any numbered folder, complete or not."""

import contextlib
import errno
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tensorflow as tf

from npl_tf.errors import InputError
from npl_tf.model.npl import NPL
from npl_tf.serving.interpreter import served_interpreter
from npl_tf.serving.saved_model import write_saved_model
from npl_tf.serving.signature import Served
from npl_tf.tasks import Task
from npl_tf.traces.assessment import require_learned


def export(
    model: Any,
    path: str | Path,
    *,
    force: bool = False,
    engine: str | None = None,
    task: Task | None = None,
) -> None:
    """Writes a SavedModel to `path`, which must be new or an empty folder. See `publish`."""
    path = Path(path).resolve()
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} exists already; remove it, or choose another path")
    with _staged(model, _served(model, force, engine, task), path.parent) as staged:
        if path.exists():
            path.rmdir()  # Windows renames onto nothing that exists
        staged.rename(path)


def publish(
    model: Any,
    folder: str | Path,
    *,
    force: bool = False,
    engine: str | None = None,
    task: Task | None = None,
) -> Path:
    """Writes a SavedModel as the next numbered version in `folder`, and returns its path.

    Args:
        force: Whether to publish even a model that did not learn its training data.
        engine: "network" to serve the network of a model that has a script.
        task: The task whose problems it solves, if that is not a built-in one.
    """
    folder = Path(folder)
    if (folder / "saved_model.pb").exists():
        raise InputError(f"{folder} is one version; name the folder that holds the versions")
    with _staged(model, _served(model, force, engine, task), folder) as staged:
        while True:
            names = [path.name for path in folder.iterdir()]
            versions = [int(name) for name in names if name.isascii() and name.isdigit()]
            version = folder / str(max(versions, default=0) + 1)
            try:
                return staged.rename(version)
            except OSError:
                if not version.exists():  # else another export has taken that number
                    raise


def _served(model: Any, force: bool, engine: str | None, task: Task | None) -> Served:
    if not force:
        require_learned(model.assessment)
    model.warn_if_unreliable()
    if isinstance(model, NPL):
        return served_interpreter(model, task, engine)
    if task or engine not in (None, "network"):
        raise InputError("a memory model has no script, and takes no task")
    return model.served()


@contextlib.contextmanager
def _staged(model: Any, served: Served, folder: Path) -> Iterator[Path]:
    staged = folder / f".partial-{uuid.uuid4().hex}"
    staged.mkdir(parents=True)
    try:
        _require_utf8(str(folder), *_names(served.description))
        write_saved_model(model, served, staged)
        yield staged
    except tf.errors.OpError as error:  # how TensorFlow reports a full disk, among others
        cause = error.message.strip().splitlines()[0]
        raise OSError(errno.EIO, f"cannot write the export: {cause}", str(folder)) from error
    finally:
        shutil.rmtree(staged, ignore_errors=True)


def _names(description: Any) -> Iterator[str]:
    """The texts that a graph holds as they are. Arguments are JSON, which can escape anything."""
    for key, value in description.items():
        if key in ("fields", "operations", "programs"):
            yield from (text for one in value for text in (one["name"], *one.get("texts", ())))
        else:
            yield from (text for text in tf.nest.flatten(value) if isinstance(text, str))


def _require_utf8(*texts: str) -> None:
    for text in texts:
        try:
            text.encode()
        except UnicodeEncodeError:
            raise InputError(
                f"{text!a:.200} has a lone surrogate, and TensorFlow takes only valid Unicode; "
                "rename it"
            ) from None
