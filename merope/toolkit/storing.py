"""Small services for tasks: temporary files and pickles."""

from __future__ import annotations

import contextlib
import gzip
import os
import pickle
from collections.abc import Iterator
from typing import Any

from merope import files
from merope.import_names import known_as
from merope.workspace import current

FileName = str | os.PathLike[str]


@known_as("sisyphus.toolkit")
def zipped(filename: FileName) -> bool:
    """Whether the file's content is gzipped."""
    return files.is_gzipped(os.fspath(filename))


@contextlib.contextmanager
def mktemp() -> Iterator[str]:
    """A free name after `TMP_PREFIX`. The file or folder that gets it is removed afterwards."""
    name = current().settings.TMP_PREFIX + os.urandom(8).hex()
    try:
        yield name
    finally:
        files.remove_tree(name)


def dump(obj: Any, filename: FileName) -> None:
    """Write a gzipped pickle."""
    path = os.path.abspath(filename)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    files.replace(path, gzip.compress(pickle.dumps(obj)))


@known_as("sisyphus.toolkit")
def load_file(path: FileName) -> Any:
    """Read a pickle, gzipped or not."""
    with (gzip.open if zipped(path) else open)(path, "rb") as file:
        return pickle.load(file)
