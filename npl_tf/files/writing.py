"""Writing files so that a killed process leaves the old one or the new one, never a part."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from npl_tf.errors import InputError


@contextlib.contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """Yields a path beside `path`, with the same ending, that becomes `path` on success."""
    path = Path(path).resolve()
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {path.parent}")
    if path.exists() and not path.is_file():
        raise InputError(f"cannot write {path}: it exists, and is not an ordinary file")
    temporary = path.with_name(f".partial-{os.getpid()}-{path.name}")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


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
