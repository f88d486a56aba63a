"""The lines of text corpora, by number. Twelve bytes are kept for each; the text stays on disk."""

import codecs
import os
import tempfile
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from itertools import chain, islice
from typing import IO, AnyStr

import numpy as np

from returnn_runtime.datasets.ordering import Indices
from returnn_runtime.errors import DataError
from returnn_runtime.formats import bliss
from returnn_runtime.formats.text_files import MAX_LINE_LENGTH, decoded_blocks, open_bytes, unpacked_blocks
from returnn_runtime.log import logger

_LF, _CR, _SPACE = b"\n\r "
_GZIP_MARK = b"\x1f\x8b"


class Corpus:
    """`files` has each one's name for messages, and its path. All but plain UTF-8 is copied to a temporary file.

    `sizes` are what RETURNN sorts by: the bytes of each line, without the space around it if the file is gzipped.
    """

    def __init__(self, files: Sequence[tuple[str, str]], resources: ExitStack, *, skip_empty_lines: bool) -> None:
        self._resources, self._skips_empty = resources, skip_empty_lines
        self._names = [name for name, _ in files]
        self._growing = array("q"), array("i")  # which, unlike arrays that are joined at the end, are never held twice
        descriptors, self.ends = [], []
        for name, path in files:
            descriptors.append(self._add(name, path).fileno())
            self.ends.append(len(self._growing[0]))
        self._descriptors, self._starts, self.sizes = np.array(descriptors), *map(np.asarray, self._growing)

    def __len__(self) -> int:
        return len(self.sizes)

    def lines(self, numbers: Indices) -> list[str]:
        """Without the space around them."""
        descriptors = self._descriptors[np.searchsorted(self.ends, numbers, "right")]
        sizes = self.sizes[numbers].tolist()
        lines = list(map(os.pread, descriptors.tolist(), sizes, self._starts[numbers].tolist()))
        texts = b"\n".join(lines).decode(errors="replace").split("\n")
        if len(texts) != len(sizes) or sum(map(len, lines)) != sum(sizes):
            raise DataError(f"{', '.join(dict.fromkeys(map(self.file_of, numbers)))} was changed while in use.")
        return list(map(str.strip, texts))

    def file_of(self, number: int) -> str:
        return self._names[np.searchsorted(self.ends, number, "right")]

    def _add(self, name: str, path: str) -> IO[bytes]:
        """Indexes a file, and returns the one that its lines are read from."""
        with ExitStack() as opened:
            file = opened.enter_context(open_bytes(path))
            mark = file.peek(len(codecs.BOM_UTF8))
            head, blocks = _peeked(unpacked_blocks(file, name), b"")
            if bliss.is_corpus(head):
                return self._copy(_joined(bliss.read_transcripts(blocks, name)), name, skips_empty=False)
            beginning, texts = _peeked(decoded_blocks(blocks, name), "")
            if beginning.count("\0") > len(beginning) / 8:
                raise DataError(f"{name} is full of null bytes. Is it damaged, or not UTF-8?")
            # In a file that has LF, a stray CR is white space: a new line there would shift the tags.
            ends_lines_with_cr = "\r" in beginning[:-1] and "\n" not in beginning
            runs = _runs((text.replace("\r", "\n") for text in texts) if ends_lines_with_cr else texts, name)
            if mark.startswith(_GZIP_MARK):
                return self._copy(map(_stripped, runs), name, self._skips_empty)
            if mark.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or ends_lines_with_cr:
                return self._copy(runs, name, self._skips_empty)
            self._index(runs, len(codecs.BOM_UTF8) * mark.startswith(codecs.BOM_UTF8), name, self._skips_empty)
            self._resources.enter_context(opened.pop_all())
            return file

    def _copy(self, runs: Iterable[bytes], name: str, skips_empty: bool) -> IO[bytes]:
        def written() -> Iterator[bytes]:
            for run in runs:
                try:
                    self._copies.write(run)
                    self._copies.flush()
                except OSError as error:
                    with suppress(OSError):  # closing tries to write once more
                        self._copies.close()
                    raise DataError(
                        f"{name} cannot be unpacked into {tempfile.gettempdir()}: {error.strerror}. "
                        "Set $TMPDIR, or give the corpus as plain UTF-8."
                    ) from None
                yield run

        self._index(written(), self._copies.tell(), name, skips_empty)
        return self._copies

    @cached_property
    def _copies(self) -> IO[bytes]:
        return self._resources.enter_context(tempfile.TemporaryFile())

    def _index(self, runs: Iterable[bytes], position: int, name: str, skips_empty: bool) -> None:
        line, has_warned = 1, False
        for run in runs:
            content = np.frombuffer(run, np.uint8)
            ends = np.flatnonzero(content == _LF)
            starts = np.concatenate([[0], ends[:-1] + 1])
            sizes = ends - starts - (content[ends - 1] == _CR)
            if skips_empty and not has_warned:
                for row in np.flatnonzero((content[starts] <= _SPACE) & (sizes > 0)).tolist():
                    if has_warned := run[starts[row] : ends[row]].isspace():
                        logger.warning("%s, line %d has only white space, yet counts as a sequence.", name, line + row)
                        break
            kept = sizes > 0 if skips_empty else slice(None)
            self._growing[0].frombytes((starts[kept] + position).tobytes())
            self._growing[1].frombytes(sizes[kept].astype(np.intc).tobytes())
            position, line = position + len(run), line + len(ends)


def _peeked(blocks: Iterator[AnyStr], empty: AnyStr) -> tuple[AnyStr, Iterator[AnyStr]]:
    first = next(blocks, empty)
    return first, chain([first] if first else [], blocks)


def _runs(blocks: Iterable[str], name: str) -> Iterator[bytes]:
    """The text in UTF-8, as runs of whole lines that each end in LF."""
    begun = bytearray()
    for block in blocks:
        whole, newline, rest = block.encode().rpartition(b"\n")
        if newline:
            yield b"".join([begun, whole, newline])
            begun.clear()
        begun += rest
        if len(begun) > MAX_LINE_LENGTH:
            raise DataError(f"{name} has a line that is longer than the limit of {MAX_LINE_LENGTH:,} bytes.")
    if begun:
        yield bytes(begun + b"\n")


def _stripped(run: bytes) -> bytes:
    return b"\n".join(map(bytes.strip, run.split(b"\n")))


def _joined(lines: Iterator[str]) -> Iterator[bytes]:
    while some := list(islice(lines, 4096)):
        yield "\n".join([*some, ""]).encode()
