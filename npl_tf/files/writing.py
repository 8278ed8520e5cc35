"""Writing files so that a killed process leaves the old one or the new one, never a part."""

import contextlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from npl_tf.errors import InputError

_DESCRIPTORS = {"/dev/stdout": 1, "/dev/stderr": 2}


def is_stream(path: str | Path) -> bool:
    """Whether writing there replaces nothing, as with a pipe, a device or `/dev/stdout`."""
    path = Path(path)
    return _descriptor(path) is not None or path.is_fifo() or path.is_char_device()


@contextlib.contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """Yields a temporary path with the same ending, whose content `path` gets on success.

    A file that is replaced keeps its permissions, and a link keeps pointing to it.
    """
    path = Path(path)
    if is_stream(path):
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder, path.name)
            _send(Path(folder, path.name), path)
        return
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise InputError(f"cannot write {target}: there is no folder {target.parent}")
    if target.exists() and not target.is_file():
        raise InputError(f"cannot write {target}: it exists, and is not an ordinary file")
    temporary = target.with_name(f".partial-{os.getpid()}-{path.name}")
    try:
        if target.exists():
            temporary.touch(0o600)  # the file may be private, so its new content is too
        yield temporary
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def _descriptor(path: Path) -> int | None:
    if match := re.fullmatch(r"/(?:dev|proc/self)/fd/(\d+)", os.path.abspath(path)):
        return int(match[1])
    return _DESCRIPTORS.get(os.path.abspath(path))


def _send(file: Path, stream: Path) -> None:
    # Opening /dev/stdout by its name would empty the file that the shell appends to.
    descriptor = _descriptor(stream)
    with (
        file.open("rb") as source,
        open(stream if descriptor is None else os.dup(descriptor), "wb") as target,
    ):
        shutil.copyfileobj(source, target)


def write_record(path: Path, version: int, record: dict[str, Any]) -> None:
    with replacing(path) as temporary:
        temporary.write_text(json.dumps({"format_version": version, **record}, indent=1))


def read_record(path: Path, version: int, remedy: str) -> dict[str, Any]:
    """What `write_record` wrote. `remedy` says what to do about a damaged file."""
    try:
        record = json.loads(path.read_bytes())
        found = record["format_version"]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged; {remedy}") from error
    if found != version:
        raise InputError(f"{path} has format version {found}; upgrade npl_tf")
    return record
