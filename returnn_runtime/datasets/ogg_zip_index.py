"""The index of an OggZip: a list with a dict for each sequence, kept as a few columns."""

from array import array
from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from returnn_runtime.errors import DataError
from returnn_runtime.formats.literals import parse_literal

_MAX_DURATION = 1e15  # its hundredths must fit 64 bits


class Column:
    """Strings in UTF-8, without an object for each."""

    def __init__(self, strings: Iterable[str]) -> None:
        encoded = list(map(str.encode, strings))
        self._content, self._bounds = b"".join(encoded), array("q", accumulate(map(len, encoded), initial=0))

    def __getitem__(self, number: int) -> bytes:
        return self._content[self._bounds[number] : self._bounds[number + 1]]

    def __iter__(self) -> Iterator[bytes]:
        return (self._content[start:end] for start, end in pairwise(self._bounds))


class Index:
    """`lengths` are the durations in hundredths. `files` are empty strings unless it `needs_files`."""

    def __init__(self, text: str, source: str, *, needs_files: bool) -> None:
        entries = parse_literal(text, source)
        if not isinstance(entries, list):
            raise DataError(f"{source} must hold a list with a dict for each sequence, but holds {entries!r:.60}.")
        try:
            self.texts = Column(entry["text"] for entry in entries)
            self.tags = Column(entry["seq_name"] if "seq_name" in entry else entry["file"] for entry in entries)
            self.files = Column(entry["file"] if needs_files else "" for entry in entries)
            durations = np.frombuffer(array("d", [entry["duration"] for entry in entries]))
            is_sound = bool((np.abs(durations) < _MAX_DURATION).all())
        except (KeyError, TypeError, OverflowError, UnicodeEncodeError):
            is_sound = False
        if not is_sound:
            for number, entry in enumerate(entries, 1):
                if fault := _fault(entry, needs_files):
                    raise DataError(f"{source}: entry {number} {fault}, but is {entry!r:.300}.")
        self.lengths = (durations * 100).astype(np.int64)

    def __len__(self) -> int:
        return len(self.lengths)


def _fault(entry: Any, needs_files: bool) -> str | None:
    if not isinstance(entry, dict):
        return "must be a dict"
    if not isinstance(duration := entry.get("duration"), int | float) or not abs(duration) < _MAX_DURATION:
        return "needs a number under 'duration'"
    for key in ("text", "seq_name" if "seq_name" in entry else "file", *(["file"] if needs_files else [])):
        if not isinstance(value := entry.get(key), str):
            return f"needs a string under {key!r}"
        if value.encode(errors="replace").decode() != value:
            return f"needs valid Unicode under {key!r}"
    return None
