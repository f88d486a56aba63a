"""Rows that wait in a temporary file until their number is known: only then can HDF store them in one piece."""

import tempfile
from array import array
from collections.abc import Iterable, Iterator
from math import prod
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

_BLOCK_BYTES = 1 << 20
_BLOCK_ITEMS = 8192


class _Tape:
    """Bytes that are appended, and later read from the start."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._recent = folder, bytearray()
        self._file: Any = None

    def append(self, data: bytes) -> None:
        self._recent += data
        if len(self._recent) >= _BLOCK_BYTES:
            self._file = self._file or tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
            self._file.write(self._recent)
            self._recent.clear()

    def read(self, start: int, size: int) -> bytes:
        if not self._file:
            return bytes(self._recent[start : start + size])
        if self._recent:
            self._file.write(self._recent)
            self._recent.clear()
        self._file.seek(start)
        data: bytes = self._file.read(size)
        return data

    def close(self) -> None:
        if self._file:
            self._file.raw.close()  # what is still buffered is not wanted, and may not fit the disk


class NumberSpool:
    def __init__(self, folder: Path, dtype: np.dtype[Any], row_shape: tuple[int, ...] = ()) -> None:
        self.dtype, self.row_shape, self.count = dtype, row_shape, 0
        self._tape = _Tape(folder)

    def append(self, rows: NDArray[Any]) -> None:
        self._tape.append(rows.tobytes())
        self.count += len(rows)

    def rows(self, start: int, count: int) -> NDArray[Any]:
        row_bytes = self.dtype.itemsize * prod(self.row_shape)
        data = self._tape.read(start * row_bytes, count * row_bytes)
        return np.frombuffer(data, self.dtype).reshape(-1, *self.row_shape)

    def store(self, group: Any, name: str) -> None:
        stored = group.create_dataset(name, (self.count, *self.row_shape), self.dtype)
        if stored.size:
            step = _BLOCK_BYTES // (stored.nbytes // self.count) + 1
            for start in range(0, self.count, step):
                stored[start : start + step] = self.rows(start, step)

    def close(self) -> None:
        self._tape.close()


class StringSpool:
    """Strings as bytes without NUL, which HDF does not allow in them."""

    dtype = np.dtype(object)

    def __init__(self, folder: Path, row_shape: tuple[int, ...] = ()) -> None:
        self.row_shape, self.count, self._longest = row_shape, 0, 1
        self._codes, self._sizes = _Tape(folder), _Tape(folder)

    def append(self, rows: NDArray[Any]) -> None:
        self.extend(rows.ravel().tolist())

    def extend(self, strings: list[bytes]) -> None:
        if strings:
            sizes = array("q", map(len, strings))
            self._codes.append(b"".join(strings))
            self._sizes.append(sizes.tobytes())
            self._longest = max(self._longest, *sizes)
            self.count += len(strings) // prod(self.row_shape)

    def store(self, group: Any, name: str, *, fixed_width: bool = False) -> None:
        dtype = np.dtype((np.bytes_, self._longest)) if fixed_width else h5py.string_dtype()
        stored = group.create_dataset(name, (self.count, *self.row_shape), dtype)
        step = min(_BLOCK_BYTES // self._longest + 1, _BLOCK_ITEMS)
        for start, strings in zip(range(0, self.count, step), self._blocks(step * prod(self.row_shape)), strict=True):
            stored[start : start + step] = np.array(strings, dtype).reshape(-1, *self.row_shape)

    def close(self) -> None:
        self._codes.close()
        self._sizes.close()

    def _blocks(self, step: int) -> Iterator[list[bytes]]:
        position = 0
        for first in range(0, self.count * prod(self.row_shape), step or 1):
            ends = np.frombuffer(self._sizes.read(first * 8, step * 8), np.int64).cumsum().tolist()
            codes = self._codes.read(position, ends[-1])
            position += len(codes)
            yield [codes[start:end] for start, end in zip([0, *ends], ends, strict=False)]


class Column:
    """The sequences of one key. `dim` is the number of features or classes that the file will state."""

    def __init__(self, folder: Path, dtype: str | np.dtype[Any], row_shape: tuple[int, ...], dim: int | None) -> None:
        dtype = np.dtype(object if isinstance(dtype, str) and dtype == "string" else dtype).newbyteorder("=")
        self.rows = StringSpool(folder, row_shape) if dtype.kind in "USO" else NumberSpool(folder, dtype, row_shape)
        self.dim = dim
        self._lengths = _Tape(folder)

    def fitted(self, rows: NDArray[Any]) -> NDArray[Any]:
        """`rows` as they are to be stored. Floats may be rounded, but integers stay what they are."""
        dtype, row_shape = self.rows.dtype, self.rows.row_shape
        if rows.ndim == 1 and row_shape == (1,):  # inputs without a `dim` have lost such an axis
            rows = rows[:, None]
        if rows.shape[1:] != row_shape:
            raise ValueError(f"rows of shape {rows.shape[1:]} do not fit those of shape {row_shape}")
        if dtype.hasobject:
            return np.array(encoded(rows.ravel().tolist()), dtype).reshape(rows.shape)
        if rows.dtype == dtype:
            return rows
        with np.errstate(invalid="ignore"):
            cast = rows.astype(dtype)
        if dtype.kind in "biu" and not np.array_equal(cast, rows):
            raise ValueError(f"these {rows.dtype} values do not fit the file's {dtype}")
        return cast

    def add_lengths(self, lengths: Iterable[int]) -> None:
        self._lengths.append(array("q", lengths).tobytes())

    def lengths(self, start: int, count: int) -> NDArray[np.int64]:
        return np.frombuffer(self._lengths.read(start * 8, count * 8), np.int64)

    def close(self) -> None:
        self.rows.close()
        self._lengths.close()


def encoded(strings: Iterable[object]) -> list[bytes]:
    found = []
    for string in strings:
        code = string.encode("utf-8") if isinstance(string, str) else string
        if not isinstance(code, bytes) or b"\0" in code:
            raise ValueError(f"{string!r} is not a string without NUL")
        found.append(code)
    return found
