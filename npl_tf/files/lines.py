"""Reads and writes users' text files, a line at a time."""

import contextlib
import gzip
import io
import itertools
import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from npl_tf.errors import InputError
from npl_tf.files.writing import replacing


def read_lines(
    path: Path, max_bytes: int, *, keep_indent: bool = False
) -> Iterator[tuple[str, str]]:
    """Where each line is, for messages, and its stripped text. Blank lines are left out."""
    source = str(path)
    try:
        with _opened(path, lambda: source) as stream:
            for number in itertools.count(1):
                source = f"{path}, line {number}"
                if not (line := stream.readline(max_bytes + 1)):
                    return
                if len(line) > max_bytes:
                    raise InputError(
                        f"{source}: longer than the limit of {max_bytes >> 20} MiB a line"
                    )
                if text := line.decode("utf-8-sig").rstrip():
                    yield source, text if keep_indent else text.lstrip()
    except UnicodeDecodeError as error:
        raise InputError(
            f"{source}: not UTF-8 text; save it as UTF-8, and name a gzipped file *.gz"
        ) from error


def read_blocks(path: Path, max_bytes: int) -> Iterator[bytes]:
    """The file's bytes, unzipped, a MiB at a time."""
    with _opened(path, path.__str__) as stream:
        size = 0
        while block := stream.read(2**20):
            if (size := size + len(block)) > max_bytes:
                raise InputError(f"{path}: over the limit of {max_bytes >> 20:,} MiB; split it")
            yield block


@contextlib.contextmanager
def _opened(path: Path, where: Callable[[], str]) -> Iterator[io.BufferedIOBase]:
    try:
        with gzip.open(path) if _is_gzip(path) else path.open("rb") as stream:
            yield stream
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{where()}: cannot be read: {cause}") from error


def write_lines(path: str | Path, lines: Iterable[bytes]) -> None:
    """Writes the file whole or not at all."""
    with replacing(path) as temporary, temporary.open("wb") as stream:
        if _is_gzip(Path(path)):
            with gzip.GzipFile(Path(path).name, "wb", fileobj=stream) as zipped:
                zipped.writelines(lines)
        else:
            stream.writelines(lines)


def append_line(path: str | Path, line: bytes) -> None:
    """Adds a line in one write, and returns once it is on the disk."""
    if _is_gzip(Path(path)):
        raise InputError(f"{path}: a crash could spoil a gzipped file, so append to a plain one")
    with open(path, "a+b") as stream:
        stream.seek(max(stream.tell() - 1, 0))
        stream.write(line if stream.read(1) in (b"", b"\n") else b"\n" + line)
        stream.flush()
        os.fsync(stream.fileno())


def ending(path: str | Path) -> str:
    """The ending that names a file's format: ".csv" for "Log.CSV.gz"."""
    return Path(Path(path).name.lower().removesuffix(".gz")).suffix


def _is_gzip(path: Path) -> bool:
    return path.suffix.lower() == ".gz"
