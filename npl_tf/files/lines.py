"""Reads users' text files, a line at a time."""

import gzip
import itertools
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from npl_tf.errors import InputError


def read_lines(path: Path, max_bytes: int) -> Iterator[tuple[str, str]]:
    """Where each line is, for messages, and its stripped text. Blank lines are left out."""
    source = str(path)
    try:
        with open_bytes(path, "rb") as stream:
            for number in itertools.count(1):
                source = f"{path}, line {number}"
                if not (line := stream.readline(max_bytes + 1)):
                    return
                if len(line) > max_bytes:
                    raise InputError(
                        f"{source}: longer than the limit of {max_bytes >> 20} MiB a line"
                    )
                if text := line.decode("utf-8-sig").strip():
                    yield source, text
    except UnicodeDecodeError as error:
        raise InputError(
            f"{source}: not UTF-8 text; save it as UTF-8, and name a gzipped file *.gz"
        ) from error
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{source}: cannot be read: {cause}") from error


def open_bytes(path: Path, mode: str) -> IO[bytes]:
    """Through gzip, if the name ends in `.gz`."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, mode)
