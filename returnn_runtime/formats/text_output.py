"""Writing text: in UTF-8, gzipped if the name says so, and whole or not at all."""

import gzip
import io
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, TextIO

from returnn_runtime.formats.atomic import atomic_path


@contextmanager
def create_bytes(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    with atomic_path(path) as partial, open(partial, "wb") as file:
        if not os.fspath(path).endswith(".gz"):
            yield file
            return
        # Without name and time, so that equal content gives equal files.
        packed: Any = gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0)
        with packed:
            yield packed


@contextmanager
def create_text(path: str | os.PathLike[str]) -> Iterator[TextIO]:
    with create_bytes(path) as file, io.TextIOWrapper(file, encoding="utf-8", newline="") as text:
        yield text


def write_lines(path: str | os.PathLike[str], lines: Iterable[object]) -> int:
    """Returns how many there were."""
    count = 0
    with create_text(path) as file:
        for line in lines:
            file.write(f"{line}\n")
            count += 1
    return count
