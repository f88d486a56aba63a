"""Members of a zip file, read by place. `zipfile` would keep an object for each, and takes seconds to make them."""

import bz2
import os
import struct
import zlib
from collections.abc import Iterable
from typing import Any, BinaryIO

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from returnn_runtime.errors import DataError
from returnn_runtime.formats.text_files import HARMLESS_BYTES, MAX_EXPANSION

MAX_MEMBER_BYTES = 2_000_000_000

_END = struct.Struct("<4s8xII2x")
_END_64 = struct.Struct("<4s36xQQ20x")  # with the locator that follows it
_LISTED = struct.Struct("<4s24xHHH12x")
_LOCAL = struct.Struct("<4s22xHH")
_HEADER = np.dtype(
    {
        "names": ["flags", "method", "crc", "packed", "size", "offset"],
        "formats": ["<u2", "<u2", "<u4", "<u4", "<u4", "<u4"],
        "offsets": [8, 10, 16, 20, 24, 42],
        "itemsize": _LISTED.size,
    }
)
_ROW = np.dtype([("flags", "u2"), ("method", "u2"), ("crc", "u4"), ("packed", "u8"), ("size", "u8"), ("offset", "u8")])
_WIDE_FIELDS = ("size", "packed", "offset")
_SEE_EXTRA = 0xFFFFFFFF
_STORED, _DEFLATE, _BZIP2 = 0, 8, 12


class ZipDirectory:
    """The names in a zip file. It is large, so keep only what `find` gives. Closing `file` is up to the caller."""

    def __init__(self, file: BinaryIO, label: str) -> None:
        self._file, self._label = file, label
        self._start, size, self._shift = self._locate()
        file.seek(self._start)
        self._listing = listing = file.read(size)
        self._places: dict[bytes, int] = {}
        place = 0
        while place + _LISTED.size <= size:
            mark, name_size, extra_size, comment_size = _LISTED.unpack_from(listing, place)
            if mark != b"PK\1\2":
                break
            name_end = place + _LISTED.size + name_size
            self._places[listing[name_end - name_size : name_end]] = place
            place = name_end + extra_size + comment_size
        if place != size:
            raise DataError(f"{label} is damaged: its list of members breaks off at byte {self._start + place}.")

    def names_ending(self, suffix: str) -> list[str]:
        ending = suffix.encode()
        return [name.decode(errors="replace") for name in self._places if name.endswith(ending)]

    def find(self, names: Iterable[bytes]) -> "ZipMembers":
        """The members with these names, which are in UTF-8."""
        known = self._places
        places = np.array([known[name] if name in known else known.get(_in_dos(name), -1) for name in names], np.int64)
        rows, is_present = np.zeros(len(places), _ROW), places >= 0
        if is_present.any():
            headers = sliding_window_view(np.frombuffer(self._listing, np.uint8), _LISTED.size)[places[is_present]]
            rows[is_present] = headers.view(_HEADER).ravel()
        self._widen(rows, places)
        return ZipMembers(self._file, rows, is_present, self._shift, self._start)

    def _locate(self) -> tuple[int, int, int]:
        """The start and size of the listing, and the size of whatever was put in front of the archive."""
        tail_start = self._file.seek(max(self._file.seek(0, os.SEEK_END) - _END_64.size - _END.size - 0xFFFF, 0))
        tail = self._file.read()
        if (end := tail.rfind(b"PK\5\6", 0, max(len(tail) - _END.size + 4, 0))) < 0:
            raise DataError(f"{self._label} is not a zip file, or is cut short.")
        _, size, stated_start = _END.unpack_from(tail, end)
        if end >= _END_64.size and tail.startswith(b"PK\6\6", end - _END_64.size):
            end -= _END_64.size
            _, size, stated_start = _END_64.unpack_from(tail, end)
        if (start := tail_start + end - size) < stated_start:
            raise DataError(f"{self._label} is damaged: it lacks {stated_start - start} bytes.")
        return start, size, start - stated_start

    def _widen(self, rows: NDArray[Any], places: NDArray[np.int64]) -> None:
        """Numbers of over 32 bits are in an extra field, which has only those."""
        numbers = np.stack([rows[field] for field in _WIDE_FIELDS], axis=1)
        is_wide = numbers == _SEE_EXTRA
        counts = is_wide.sum(axis=1)
        found = map(self._wide_numbers, places[counts > 0].tolist(), counts[counts > 0].tolist())
        numbers[is_wide] = np.frombuffer(b"".join(found), "<u8")
        for field, column in zip(_WIDE_FIELDS, numbers.T, strict=True):
            rows[field] = column

    def _wide_numbers(self, place: int, count: int) -> bytes:
        _, name_size, extra_size, _ = _LISTED.unpack_from(self._listing, place)
        start = place + _LISTED.size + name_size
        end = start + extra_size
        while start + 4 + 8 * count <= end:
            kind, size = struct.unpack_from("<HH", self._listing, start)
            if kind == 1:
                return self._listing[start + 4 : start + 4 + 8 * count]
            start += 4 + size
        raise DataError(f"{self._label} is damaged: the member listed at byte {self._start + place} has no size.")


class ZipMembers:
    """Some members, by number. What is said of one does not name it: the caller knows more."""

    def __init__(self, file: BinaryIO, rows: NDArray[Any], is_present: NDArray[np.bool_], shift: int, end: int) -> None:
        self._file, self._rows, self._shift = file, rows, shift
        size, packed, offset = (rows[field].astype(np.float64) for field in _WIDE_FIELDS)
        self.faults = {
            "is missing": ~is_present,
            "is encrypted": rows["flags"] & 1 > 0,
            "is packed by a method other than deflate and bzip2": ~np.isin(rows["method"], (_STORED, _DEFLATE, _BZIP2)),
            "lies outside the file, which is damaged": offset + shift + packed > end,
            f"expands to more than the limit of {MAX_MEMBER_BYTES:,} bytes": size > MAX_MEMBER_BYTES,
            f"expands to more than {MAX_EXPANSION} times its size, which real data does not": (
                size > np.maximum(MAX_EXPANSION * packed, HARMLESS_BYTES)
            ),
        }
        """For each reason not to read a member, those that it holds for."""

    def read(self, number: int) -> bytes:
        _, method, crc, packed, size, offset = self._rows.item(number)
        descriptor, start = self._file.fileno(), offset + self._shift
        mark, name_size, extra_size = _LOCAL.unpack(os.pread(descriptor, _LOCAL.size, start).ljust(_LOCAL.size))
        if mark != b"PK\3\4":
            raise DataError("is not where the zip file says. That is damaged, or was changed while in use")
        content = os.pread(descriptor, packed, start + _LOCAL.size + name_size + extra_size)
        if method != _STORED:
            unpacker = zlib.decompressobj(-zlib.MAX_WBITS) if method == _DEFLATE else bz2.BZ2Decompressor()
            try:
                content = unpacker.decompress(content, size + 1)  # no further, whatever it would expand to
            except (zlib.error, OSError) as error:
                raise DataError(f"is damaged: {error}") from None
        if len(content) != size or zlib.crc32(content) != crc:
            raise DataError("is damaged: its size or checksum is not what the zip file says")
        return content


def _in_dos(name: bytes) -> bytes:
    """As older programs spell names."""
    return name.decode().encode("cp437", "backslashreplace")
