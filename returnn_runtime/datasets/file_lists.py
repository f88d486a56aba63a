"""The entries of a corpus of many files, and their division into shares."""

import json
import os
from collections.abc import Iterator, Sequence
from typing import Any

from returnn_runtime.errors import ConfigError, DataError
from returnn_runtime.file_cache import CachedFile
from returnn_runtime.formats.literals import parse_literal
from returnn_runtime.formats.text_files import read_lines, read_text


def balanced_bins(sizes: Sequence[int], count: int) -> list[list[int]]:
    """The indices of `sizes`, cut into `count` runs of about equal total, none of them empty."""
    bins: list[list[int]] = [[]]
    unseen, filled = sum(sizes), 0
    target = unseen / count
    for index, size in enumerate(sizes):
        unseen -= size
        bins_to_come = count - len(bins)
        is_needed_later = len(sizes) - index <= bins_to_come
        if not is_needed_later and (not bins_to_come or filled + size <= target):
            bins[-1].append(index)
            filled += size
            continue
        if not is_needed_later and (not bins[-1] or abs(filled + size - target) <= abs(filled - target)):
            bins[-1].append(index)
            bins.append([])
            filled = 0
        else:
            bins.append([index])
            filled = size
        target = unseen / bins_to_come
    return bins


def file_list(files: Any) -> list[Any]:
    if isinstance(files, CachedFile):  # a list file is read only once
        files = files.filename
    if callable(files):
        files = files()
    elif isinstance(files, str | os.PathLike):
        files = _read_file_list(os.fspath(files))
    if not isinstance(files, list | tuple):
        raise ConfigError(f"`files` must be a list, a function that returns one, or a list file, not {files!r:.200}.")
    return list(files)


def _read_file_list(path: str) -> Any:
    match os.path.splitext(path)[1].lower():
        case ".txt":
            return [line for line in read_lines(path) if not line.startswith("#")]
        case ".py":
            return parse_literal(read_text(path), path)
        case ".json":
            try:
                return json.loads(read_text(path))
            except json.JSONDecodeError as error:
                raise DataError(f"{path}, line {error.lineno}: not valid JSON: {error.msg}.") from None
    raise ConfigError(f"{path}: a list of files must end in .txt, .json or .py. For a single file, write [path].")


def paths_in(entry: Any) -> Iterator[str]:
    if isinstance(entry, dict | list | tuple):
        for item in entry.values() if isinstance(entry, dict) else entry:
            yield from paths_in(item)
    else:
        yield os.fspath(entry)
