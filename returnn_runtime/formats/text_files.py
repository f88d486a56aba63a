"""Text as people save it: gzipped or not, in UTF-8 or, if a byte order mark says so, in UTF-16."""

import codecs
import gzip
import io
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain

from returnn_runtime.errors import DataError

MAX_TEXT_BYTES = 4 << 30  # of a text that is read whole
MAX_LINE_LENGTH = 64 << 20  # of a text that is streamed
MAX_EXPANSION = 250  # real text expands by less than 50, and gzip can reach 1030
HARMLESS_BYTES = 64 << 20  # up to here, any expansion is allowed, as silence has
_BLOCK_BYTES = 256 << 10


def read_text(path: str | os.PathLike[str]) -> str:
    """The text of a file, with its line ends as they are."""
    with open_bytes(path) as file:
        _check_size(os.fstat(file.fileno()).st_size, str(path))
        return _whole(file, str(path))


def decode_text(raw: bytes, source: str) -> str:
    """What `read_text` gives for a file that holds `raw`. `source` is what errors call it."""
    return _whole(io.BufferedReader(io.BytesIO(raw)), source)


def read_lines(path: str | os.PathLike[str]) -> list[str]:
    """The lines of a list file, without blank ones and without the space around them."""
    with open_text(path) as lines:
        return [entry for line in lines if (entry := line.strip())]


@contextmanager
def open_text(path: str | os.PathLike[str]) -> Iterator[Iterator[str]]:
    """The lines of a file of any size, as `open` gives them: LF, CRLF and CR each end a line, and become LF."""
    with open_bytes(path) as file:
        source = str(path)
        yield chain.from_iterable(_lines(decoded_blocks(unpacked_blocks(file, source), source), source))


def open_bytes(path: str | os.PathLike[str]) -> io.BufferedReader:
    try:
        return open(path, "rb")
    except FileNotFoundError:
        raise DataError(f"{path}: there is no such file.") from None
    except IsADirectoryError:
        raise DataError(f"{path} is a folder, but a text file is needed.") from None


def _whole(file: io.BufferedReader, source: str) -> str:
    return "".join(decoded_blocks(unpacked_blocks(file, source, is_kept=True), source))


def _check_size(size: int, source: str) -> None:
    if size > MAX_TEXT_BYTES:
        raise DataError(f"{source} holds more than the limit of {MAX_TEXT_BYTES:,} bytes of text. Split it.")


def unpacked_blocks(file: io.BufferedReader, source: str, *, is_kept: bool = False) -> Iterator[bytes]:
    is_packed = file.peek(2).startswith(b"\x1f\x8b")
    content, size = gzip.GzipFile(fileobj=file) if is_packed else file, 0
    try:
        while block := content.read(_BLOCK_BYTES):
            size += len(block)
            if is_kept:
                _check_size(size, source)
            if is_packed and size > HARMLESS_BYTES and file.seekable() and size > MAX_EXPANSION * file.tell():
                raise DataError(
                    f"{source} expands to more than {MAX_EXPANSION} times its size, which real text does not. "
                    "If it is what you want, unpack it first."
                )
            yield block
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise DataError(f"{source}: the compressed data is damaged: {error}.") from None


def decoded_blocks(blocks: Iterator[bytes], source: str) -> Iterator[str]:
    first, end = next(blocks, b""), 0
    is_wide = first.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    decoder = codecs.getincrementaldecoder("utf-16" if is_wide else "utf-8")()
    for number, block in enumerate(chain([first], blocks, [b""])):
        end += len(block)
        try:
            text = decoder.decode(block, final=not block)
        except UnicodeDecodeError as error:
            position = end - len(error.object) + error.start
            raise DataError(f"{source}: byte {position} is not valid text. Save the file as UTF-8.") from None
        yield text if number or is_wide else text.removeprefix("\ufeff")


def _lines(blocks: Iterator[str], source: str) -> Iterator[list[str]]:
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    begun, count = io.StringIO(), 0
    for block in blocks:
        whole, newline, rest = newlines.decode(block).rpartition("\n")
        if newline:
            lines = io.StringIO(begun.getvalue() + whole + newline).readlines()
            begun, count = io.StringIO(), count + len(lines)
            yield lines
        begun.write(rest)
        if begun.tell() > MAX_LINE_LENGTH:
            raise DataError(f"{source}, line {count + 1} is longer than the limit of {MAX_LINE_LENGTH:,} characters.")
    if last := begun.getvalue() + newlines.decode("", final=True):
        yield [last]
