"""The index of an OggZip: a list with a dict for each sequence, kept as a few columns."""

from array import array
from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from returnn_runtime.errors import DataError
from returnn_runtime.formats.literals import parse_literal
from returnn_runtime.formats.text_files import decode_text

_MAX_DURATION = 1e15  # its hundredths must fit 64 bits
_PIECE_BYTES = 256 << 10
_ENTRY_END = b"},\n"


class Column:
    """Strings in UTF-8, without an object for each."""

    def __init__(self) -> None:
        self._content, self._bounds = bytearray(), array("q", [0])

    def extend(self, strings: Iterable[str]) -> None:
        encoded = list(map(str.encode, strings))
        self._bounds.extend(accumulate(map(len, encoded), initial=self._bounds.pop()))
        self._content += b"".join(encoded)

    def __getitem__(self, number: int) -> bytearray:
        return self._content[self._bounds[number] : self._bounds[number + 1]]

    def __iter__(self) -> Iterator[bytearray]:
        return (self._content[start:end] for start, end in pairwise(self._bounds))


class Index:
    """`lengths` are the durations in hundredths. There are no `files` unless it `needs_files`."""

    def __init__(self, content: bytes, source: str, *, needs_files: bool) -> None:
        self.texts, self.tags, self.files, durations = Column(), Column(), Column(), array("d")
        for entries in _parse_in_pieces(content, source):
            first = len(durations) + 1
            try:
                self.texts.extend([entry["text"] for entry in entries])
                self.tags.extend([entry["seq_name"] if "seq_name" in entry else entry["file"] for entry in entries])
                self.files.extend([entry["file"] for entry in entries] if needs_files else ())
                durations += (added := array("d", [entry["duration"] for entry in entries]))
                if (np.abs(added) < _MAX_DURATION).all():
                    continue
            except (KeyError, TypeError, OverflowError, UnicodeEncodeError):
                pass
            faults = ((number, entry, _fault(entry, needs_files)) for number, entry in enumerate(entries, first))
            number, entry, fault = next(found for found in faults if found[-1])
            raise DataError(f"{source}: entry {number} {fault}, but is {entry!r:.300}.")
        self.lengths = (np.asarray(durations) * 100).astype(np.int64)

    def __len__(self) -> int:
        return len(self.lengths)


def _parse_in_pieces(content: bytes, source: str) -> Iterator[list[Any]]:
    """Cuts the list where a line ends with an entry, as all its dicts at once take five times the size of the text."""

    def parse(piece: bytes) -> list[Any]:
        if not isinstance(entries := parse_literal(decode_text(piece, source), source), list):
            raise DataError(f"{source} must hold a list with a dict for each sequence, but holds {entries!r:.60}.")
        return entries

    start = count = 0
    try:
        while (end := content.find(_ENTRY_END, start + _PIECE_BYTES) + len(_ENTRY_END)) > start + _PIECE_BYTES:
            yield (entries := parse(b"[" * bool(start) + content[start:end] + b"]"))
            start, count = end, count + len(entries)
        rest = parse(b"[" * bool(start) + content[start:])
    except DataError:  # either the cut was inside an entry, or the message needs the line in the whole
        rest = parse(content)[count:]
    yield rest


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
