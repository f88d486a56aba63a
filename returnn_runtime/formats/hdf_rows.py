"""Reading rows of an array in an HDF file, in whichever way suits how it is stored."""

import threading
import weakref
from abc import ABC, abstractmethod
from functools import cached_property
from math import prod
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from returnn_runtime.errors import DataError
from returnn_runtime.formats.hdf_bytes import OpenFile, bytes_of
from returnn_runtime.formats.hdf_chunks import ChunkGrid, Runs

_BLOCK_BYTES = 512 << 10  # stays in the processor's cache
_LARGE_CHUNK_BYTES = 64 << 10  # of these, only the rows that are wanted are read
_LEAST_CACHE_BYTES, _MOST_CACHE_BYTES = 1 << 20, 256 << 20
_CHUNKS_TO_LIST_AT_ONCE = 500  # quicker than opening the file again
_CHUNKS_TO_COUNT_AT_ONCE = 100_000  # about 15 ms


class Rows(ABC):
    """The rows of one array, which outlive the handle of h5py's that found them."""

    is_slow = False

    @abstractmethod
    def read(self, start: int, target: NDArray[Any]) -> None:
        """Fill `target`, which is contiguous, not empty and in this machine's byte order, from row `start` on."""

    def release(self) -> None:  # noqa: B027
        """Free what was kept to read faster."""


def open_rows(file: OpenFile, stored: Any, count: int, what: str) -> Rows:
    """The reader for the array `stored`, after checking that its first `count` rows were written."""
    storage = stored.id.get_create_plist()
    layout, dtype = storage.get_layout(), stored.dtype
    if layout == h5py.h5d.VIRTUAL or storage.get_external_count():
        raise DataError(f"{what} is stored in other files, which is not supported. Name those files instead.")
    if not count or 0 in stored.shape:
        return _Decoded(file, stored)
    is_plain = dtype.kind in "biuf" and stored.id.get_type() == h5py.h5t.py_create(dtype, logical=True)
    if layout == h5py.h5d.CHUNKED:
        grid = ChunkGrid(stored, count, what)
        # Versions of HDF5 differ in whether the offset of a chunk counts a user block in.
        if is_plain and grid.can_be_listed and not storage.get_nfilters() and not _has_user_block(stored):
            return _Chunked(file, stored, grid)
        grid.check_all(stored)
        return _Decoded(file, stored, grid.band_bytes)
    if not stored.id.get_storage_size():
        raise DataError(f"{what} has {count} rows, but none were written. Write the file again.")
    return _Contiguous(file, stored) if is_plain and layout == h5py.h5d.CONTIGUOUS else _Decoded(file, stored)


class _Contiguous(Rows):
    def __init__(self, file: OpenFile, stored: Any) -> None:
        self._file, self._offset, self._is_swapped = file, stored.id.get_offset(), not stored.dtype.isnative
        self._row_bytes = stored.dtype.itemsize * prod(stored.shape[1:])

    def read(self, start: int, target: NDArray[Any]) -> None:
        self._file.read(self._offset + start * self._row_bytes, bytes_of(target))
        if self._is_swapped:
            target.byteswap(inplace=True)


class _Chunked(Rows):
    """Chunks without filters, read straight from the file. They may cut across any axis."""

    def __init__(self, file: OpenFile, stored: Any, grid: ChunkGrid) -> None:
        self._file, self._place, self._grid, self._is_swapped = file, stored.name, grid, not stored.dtype.isnative
        self._has_whole_rows = grid.chunk[1:] == stored.shape[1:]
        self._chunk_row_bytes = grid.chunk_bytes // grid.chunk[0]
        # NumPy moves the last axis of a chunk faster as one item than number by number.
        self._item = np.dtype((np.void, stored.dtype.itemsize * grid.chunk[-1]))
        axes = len(grid.chunk)
        self._row_major = [axis + side for axis in range(axes) for side in (0, axes)][:-1]
        self._padded_row = [n * size for n, size in zip(grid.cells[1:], grid.chunk[1:], strict=True)]
        self._unpadded = tuple(map(slice, stored.shape[1:]))
        if grid.size <= _CHUNKS_TO_LIST_AT_ONCE:
            self._runs = Runs(file, grid.offsets(stored), grid.chunk_bytes)
        elif grid.size <= _CHUNKS_TO_COUNT_AT_ONCE:
            grid.check_all(stored)
        else:
            grid.check_last(stored)

    def read(self, start: int, target: NDArray[Any]) -> None:
        if self._has_whole_rows:
            self._runs.read(start * self._chunk_row_bytes, bytes_of(target))
        else:
            done = 0
            while done < len(target):
                rows = self._some_rows(start + done, len(target) - done, target.dtype)
                target[done : done + len(rows)] = rows
                done += len(rows)
        if self._is_swapped:
            target.byteswap(inplace=True)

    @cached_property
    def _runs(self) -> Runs:
        with self._file.open_hdf() as hdf:
            return Runs(self._file, self._grid.offsets(hdf[self._place]), self._grid.chunk_bytes)

    def _some_rows(self, start: int, most: int, dtype: np.dtype[Any]) -> NDArray[Any]:
        grid, height = self._grid, self._grid.chunk[0]
        band, skip = divmod(start, height)
        if grid.chunk_bytes < _LARGE_CHUNK_BYTES:
            bands = min((skip + most - 1) // height, _BLOCK_BYTES // grid.band_bytes) + 1
            chunks = np.empty((bands, *grid.cells[1:], *grid.chunk[:-1]), self._item)
            self._runs.read(band * grid.band_bytes, bytes_of(chunks))
        else:
            chunks = np.empty((1, *grid.cells[1:], min(most, height - skip), *grid.chunk[1:-1]), self._item)
            position, skip = band * grid.band_bytes + skip * self._chunk_row_bytes, 0
            for number, part in enumerate(chunks.reshape(prod(grid.cells[1:]), -1)):
                self._runs.read(position + number * grid.chunk_bytes, bytes_of(part))
        rows = chunks.transpose(self._row_major).ravel().view(dtype).reshape(-1, *self._padded_row)
        return rows[slice(skip, skip + most), *self._unpadded]


class _Decoded(Rows):
    """What is left to h5py: compressed chunks, strings, unusual number formats."""

    is_slow = True

    def __init__(self, file: OpenFile, stored: Any, band_bytes: int = 0) -> None:
        self._file, self._place = file, stored.name
        self._cache_bytes = min(max(_LEAST_CACHE_BYTES, 2 * band_bytes), _MOST_CACHE_BYTES)
        self._lock = threading.Lock()

    def read(self, start: int, target: NDArray[Any]) -> None:
        with self._lock:
            stored, _ = self._opened
            target[...] = stored[start : start + len(target)]

    def release(self) -> None:
        with self._lock:
            if opened := vars(self).pop("_opened", None):
                _, close = opened
                close()

    @cached_property
    def _opened(self) -> tuple[Any, Any]:
        hdf = self._file.open_hdf(rdcc_nbytes=self._cache_bytes)
        # Closed at exit at the latest, or HDF5 would call back into a Python that has ended.
        close = weakref.finalize(self, hdf.close)
        stored = hdf[self._place]
        return stored.asstr("utf-8") if h5py.check_string_dtype(stored.dtype) else stored, close


def _has_user_block(stored: Any) -> bool:
    return bool(h5py.h5i.get_file_id(stored.id).get_create_plist().get_userblock())
