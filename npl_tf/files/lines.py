"""Reads and writes users' text files, a line at a time."""

import gzip
import itertools
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from npl_tf.errors import InputError
from npl_tf.files.writing import replacing


def read_lines(path: Path, max_bytes: int) -> Iterator[tuple[str, str]]:
    """Where each line is, for messages, and its stripped text. Blank lines are left out."""
    source = str(path)
    try:
        with gzip.open(path) if _is_gzip(path) else path.open("rb") as stream:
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


def write_lines(path: str | Path, lines: Iterable[bytes]) -> None:
    """Writes the file whole or not at all."""
    with replacing(path) as temporary, temporary.open("wb") as stream:
        if _is_gzip(Path(path)):
            with gzip.GzipFile(Path(path).name, "wb", fileobj=stream) as zipped:
                zipped.writelines(lines)
        else:
            stream.writelines(lines)


def _is_gzip(path: Path) -> bool:
    return path.suffix.lower() == ".gz"
