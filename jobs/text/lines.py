"""Lines as bytes, for jobs that only move them: any 8-bit encoding passes, and a lone CR ends no line."""

from __future__ import annotations

import codecs
import os
from collections.abc import Iterable, Iterator
from itertools import chain

from jobs.lib.files import located
from returnn_runtime.errors import DataError
from returnn_runtime.formats.text_files import MAX_LINE_LENGTH, decoded_blocks, open_bytes, unpacked_blocks
from returnn_runtime.formats.text_output import create_bytes
from returnn_runtime.formats.xml_files import marked_encoding
from returnn_runtime.upstream import known_as
from sisyphus import tk

in_processing = known_as("jobs.text.processing")


def clean_blocks(path: tk.Path | str) -> Iterator[bytes]:
    """Whole lines that end in LF: unpacked, without a byte order mark, and not in UTF-16. Binary data is kept."""
    source = located(path)
    with open_bytes(source) as file:
        rest = unpacked_blocks(file, source)
        first = next(rest, b"")
        if marked_encoding(first) == "utf-16":
            yield from _whole_lines(map(str.encode, decoded_blocks(chain([first], rest), source)), source)
        elif b"\0" in first[:1024]:
            yield from chain([first], rest)
        else:
            yield from _whole_lines(chain([first.removeprefix(codecs.BOM_UTF8)], rest), source)


def _whole_lines(blocks: Iterable[bytes], source: str) -> Iterator[bytes]:
    begun = bytearray()
    for block in blocks:
        whole, newline, rest = block.rpartition(b"\n")
        if newline:
            yield (bytes(begun) + whole + newline).replace(b"\r\n", b"\n")
            begun.clear()
        begun += rest
        if len(begun) > MAX_LINE_LENGTH:
            raise DataError(f"{source} has a line of more than the limit of {MAX_LINE_LENGTH:,} bytes.")
    if begun:
        yield bytes(begun) + b"\n"


def byte_lines(path: tk.Path) -> Iterator[bytes]:
    """Without their ends."""
    for block in clean_blocks(path):
        if not block.endswith(b"\n"):
            raise DataError(f"{located(path)} has null bytes, so it is not text. Save it as UTF-8.")
        yield from block[:-1].split(b"\n")


def count_lines(path: tk.Path) -> int:
    return sum(block.count(b"\n") for block in clean_blocks(path))


def write_byte_lines(path: os.PathLike[str], lines: Iterable[bytes]) -> int:
    """Returns how many there were."""
    count = 0
    with create_bytes(path) as file:
        for line in lines:
            file.write(line + b"\n")
            count += 1
    return count
