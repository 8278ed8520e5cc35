"""Stops any command, before it starts, from writing over something that the user would miss."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from npl_tf.errors import InputError
from npl_tf.files.writing import is_stream
from npl_tf.runs.folder import RunFolder
from npl_tf.traces.formats import files_in
from npl_tf.traces.tables.columns import Columns

# The options that name where a command writes. Any other that names a file is an input.
_OUTPUTS = ("out", "python")
_PICTURES = (".png", ".svg")


def require_nothing_lost(options: Mapping[str, Any]) -> None:
    """Refuses to replace an input or a run's file at all, or another file without `--overwrite`.

    The commands that have no such option draw, and a picture may replace a picture.
    """
    for option in filter(options.get, _OUTPUTS):
        out = Path(options[option])
        # Given a folder, a command may write a run's files there.
        for path in _run_files(out) if out.is_dir() else [out]:
            for source in _inputs(options):
                if _is_same_file(path, source):
                    raise InputError(f"--{option} would replace the input {source}; name another")
            for folder in {_real(path).parent, _real(path.parent)} - {_real(out)}:
                if _belongs_to_run(path, folder):
                    raise InputError(
                        f"--{option} would replace a file of the run in {folder}; name another"
                    )
        if not out.is_file() or is_stream(out) or not out.stat().st_size:
            continue
        if "overwrite" not in options:
            if _real(out).suffix.lower() not in _PICTURES:
                raise InputError(f"{out} exists already; choose another --{option}")
        elif not options["overwrite"]:
            raise InputError(f"{out} exists already; choose another --{option}, or add --overwrite")


def _inputs(options: Mapping[str, Any]) -> Iterator[Path]:
    for name, value in options.items():
        for word in value if isinstance(value, list) else [value]:
            if name not in (*_OUTPUTS, "id", *vars(Columns())) and isinstance(word, str):
                yield from _files_read(Path(word)) if os.path.isdir(word) else [Path(word)]


def _files_read(folder: Path) -> list[Path]:
    """A model's folder is read for its model, and any other for its traces."""
    return _run_files(folder) + ([] if is_model(folder) else files_in(folder))


def is_model(path: str | Path) -> bool:
    folder = RunFolder(path)
    return str(path).endswith(".keras") or any(map(os.path.exists, (folder.model, folder.record)))


def _run_files(folder: Path) -> list[Path]:
    paths = [path for path in vars(RunFolder(folder)).values() if isinstance(path, Path)]
    return [path for path in paths if path != folder]


def _belongs_to_run(path: Path, folder: Path) -> bool:
    files = _run_files(folder)
    is_run = any(file.exists() for file in files if file.suffix not in _PICTURES)
    return is_run and any(_real(path) == _real(f) or _is_same_file(path, f) for f in files)


def _is_same_file(one: Path, other: Path) -> bool:
    return os.path.isfile(one) and os.path.isfile(other) and one.samefile(other)


def _real(path: Path) -> Path:
    """Unlike `Path.resolve`, this raises no error for a link that leads to itself."""
    return Path(os.path.realpath(path))
