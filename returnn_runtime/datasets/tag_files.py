"""Files that list the tags of sequences, or their lengths."""

import os
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from returnn_runtime.errors import DataError
from returnn_runtime.formats.literals import parse_literal
from returnn_runtime.formats.plain_pickle import read_plain_pickle
from returnn_runtime.formats.text_files import read_lines, read_text

Path = str | os.PathLike[str]


def read_tag_lists(path: Path) -> list[str] | dict[str, list[str]]:
    """One tag a line. A `.pkl` file holds a list, or one for each of several datasets."""
    if not os.fspath(path).removesuffix(".gz").endswith(".pkl"):
        return read_lines(path)
    lists = read_plain_pickle(path)
    if not isinstance(lists, list | dict):
        raise DataError(f"{path} must hold a list of tags, but holds {lists!r:.60}.")
    return lists


def read_tags(path: Path) -> list[str]:
    if not isinstance(tags := read_tag_lists(path), list):
        raise DataError(f"{path} must hold one list of tags, but holds one for each of {list(tags)}.")
    return tags


def read_lengths(path: Path, tags: Iterable[str], key: str | None = None) -> NDArray[Any]:
    """The lengths of `tags`, from a dict by tag. With `key`, each entry is a dict of lengths in its turn."""
    table = parse_literal(read_text(path), os.fspath(path))
    if not isinstance(table, dict):
        raise DataError(f"{path} must hold a dict from tags to lengths, but holds {table!r:.60}.")
    lengths = []
    for tag in tags:
        entry = table.get(tag)
        length = entry.get(key) if key and isinstance(entry, dict) else entry
        if not isinstance(length, int | float):
            raise DataError(f"{path} has no length for the sequence {tag!r}{f', but {entry!r:.60}' if entry else ''}.")
        lengths.append(length)
    return np.array(lengths)
