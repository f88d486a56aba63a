"""Reading rows of an array in an HDF file, in whichever way suits how it is stored."""

import threading
import weakref
from abc import ABC, abstractmethod
from functools import cached_property, lru_cache
from math import gcd, prod
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from returnn_runtime.errors import DataError
from returnn_runtime.formats.hdf_bytes import Integers, OpenFile, bytes_of
from returnn_runtime.formats.hdf_chunks import ChunkGrid, Runs

Shape = tuple[int, ...]

_BLOCK_NUMBERS, _BLOCK_ITEMS = 1 << 17, 1 << 14  # a block and its table stay in the processor's cache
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
        grid = ChunkGrid(file, stored, count, what)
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
        self._chunk_row_bytes = grid.chunk_bytes // grid.chunk[0]
        # NumPy moves neighbouring numbers faster as one item than one by one.
        self._per_item = gcd(grid.chunk[-1], stored.shape[-1])
        self._item = np.dtype((np.void, stored.dtype.itemsize * self._per_item))
        self._row_shape = stored.shape[1:]
        if grid.size <= _CHUNKS_TO_LIST_AT_ONCE:
            self._runs = Runs(file, grid.offsets(stored), grid.chunk_bytes)
        elif grid.size <= _CHUNKS_TO_COUNT_AT_ONCE:
            grid.check_all(stored)
        else:
            grid.check_last(stored)

    def read(self, start: int, target: NDArray[Any]) -> None:
        if self._grid.chunk[1:] == self._row_shape:
            self._runs.read(start * self._chunk_row_bytes, bytes_of(target))
        else:
            items, done = np.frombuffer(bytes_of(target), self._item).reshape(len(target), -1), 0
            read_some = self._from_small_chunks if self._grid.chunk_bytes < _LARGE_CHUNK_BYTES else self._from_one_band
            while done < len(target):
                done += read_some(*divmod(start + done, self._grid.chunk[0]), items[done:])
        if self._is_swapped:
            target.byteswap(inplace=True)

    @cached_property
    def _runs(self) -> Runs:
        with self._file.open_hdf() as hdf:
            return Runs(self._file, self._grid.offsets(hdf[self._place]), self._grid.chunk_bytes)

    def _from_small_chunks(self, band: int, skip: int, target: NDArray[np.void]) -> int:
        """Reads whole bands, of which it fills as many rows of `target` as it can. Returns their number."""
        grid = self._grid
        places = _item_places(grid.cells[1:], grid.chunk, self._row_shape, self._per_item)[skip : skip + len(target)]
        size = ((skip + len(places) - 1) // grid.chunk[0] + 1) * grid.band_bytes
        self._runs.read(band * grid.band_bytes, (chunks := np.empty(size, np.uint8)).data)
        chunks.view(self._item).take(places, out=target[: len(places)], mode="clip")  # "raise" would copy twice
        return len(places)

    def _from_one_band(self, band: int, skip: int, target: NDArray[np.void]) -> int:
        grid, count = self._grid, min(len(target), self._grid.chunk[0] - skip)
        chunks = np.empty((1, *grid.cells[1:], count, *grid.chunk[1:-1], grid.chunk[-1] // self._per_item), self._item)
        position = band * grid.band_bytes + skip * self._chunk_row_bytes
        for number, part in enumerate(chunks.reshape(prod(grid.cells[1:]), -1)):
            self._runs.read(position + number * grid.chunk_bytes, bytes_of(part))
        target[:count] = _as_rows(chunks, self._row_shape, self._per_item)
        return count


@lru_cache(256)
def _item_places(cells: Shape, chunk: Shape, row_shape: Shape, per_item: int) -> Integers:
    """For each item of each row in a few bands, its place among their chunks."""
    band = (*cells, *chunk[:-1], chunk[-1] // per_item)
    bands = max(min(_BLOCK_NUMBERS // per_item, _BLOCK_ITEMS) // prod(band), 1)
    return _as_rows(np.arange(bands * prod(band)).reshape(bands, *band), row_shape, per_item)


def _as_rows(chunks: NDArray[Any], row_shape: Shape, per_item: int) -> NDArray[Any]:
    """`chunks` has the axes of the grid, and then those of a chunk. Each row comes flat, without the overhang."""
    axes = chunks.ndim // 2
    rows = chunks.transpose([axis + side for axis in range(axes) for side in (0, axes)])
    rows = rows.reshape([chunks.shape[axis] * chunks.shape[axes + axis] for axis in range(axes)])
    return np.ascontiguousarray(rows[:, *map(slice, row_shape[:-1]), : row_shape[-1] // per_item]).reshape(
        len(rows), -1
    )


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
