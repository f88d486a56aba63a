"""Where the chunks of an HDF array lie in the file, and whether all were written."""

from array import array
from bisect import bisect_left, bisect_right
from math import prod
from typing import Any

import numpy as np

from returnn_runtime.errors import DataError
from returnn_runtime.formats.hdf_btree import chunk_table
from returnn_runtime.formats.hdf_bytes import Integers, OpenFile

_FEW_RUNS = 4
_BYTES_PER_CALL = 4096  # copying this much costs about as much as one more system call


class ChunkGrid:
    """The chunks that hold the first `count` rows of an array. Those that share their rows make up a band."""

    def __init__(self, file: OpenFile, stored: Any, count: int, what: str) -> None:
        self._file, self._count, self._what = file, count, what
        self.chunk: tuple[int, ...] = stored.chunks
        self.cells = tuple(-(-size // step) for size, step in zip((count, *stored.shape[1:]), self.chunk, strict=True))
        self.size = prod(self.cells)
        self.chunk_bytes: int = stored.dtype.itemsize * prod(self.chunk)
        self.band_bytes = self.chunk_bytes * prod(self.cells[1:])
        # HDF5 can report wrong coordinates if just one axis may grow and that is not the first.
        limits = stored.maxshape
        self.can_be_listed = limits.count(None) != 1 or limits[0] is None

    def offsets(self, stored: Any) -> Integers:
        """Each chunk's place in the file, band by band. HDF5 would read zeros for a missing one; this refuses it."""
        if (table := chunk_table(self._file, stored)) is None:
            found = array("q")
            stored.id.chunk_iter(lambda chunk: found.extend((*chunk.chunk_offset, chunk.byte_offset)))
            table = np.frombuffer(found, np.int64).reshape(-1, len(self.chunk) + 1)
        table[:, :-1] //= self.chunk
        table = table[(table[:, :-1] < self.cells).all(axis=1)]
        self._check_written(len(table))
        offsets = np.zeros(self.cells, np.int64)
        offsets[tuple(table[:, :-1].T)] = table[:, -1]
        if offsets.min() <= 0:
            raise ValueError("the index of chunks is inconsistent")
        return offsets.ravel()

    def check_all(self, stored: Any) -> None:
        # Counting is quicker than listing, but proves nothing if there are chunks beyond the last sequence.
        if len(stored) == self._count and stored.id.get_num_chunks() == self.size:
            return
        if self.can_be_listed:
            self.offsets(stored)
        else:
            self._check_written(sum(self._is_written(stored, cell) for cell in np.ndindex(self.cells)))

    def check_last(self, stored: Any) -> None:
        """Enough to notice a writer that stopped early."""
        if not self._is_written(stored, tuple(n - 1 for n in self.cells)):
            self.check_all(stored)

    def _is_written(self, stored: Any, cell: tuple[int, ...]) -> bool:
        try:
            stored.id.read_direct_chunk([n * size for n, size in zip(cell, self.chunk, strict=True)])
        except (OSError, RuntimeError):
            return False
        return True

    def _check_written(self, written: int) -> None:
        if written != self.size:
            raise DataError(
                f"{self._what} has {self._count} rows, but only {written} of their {self.size} chunks were written. "
                "Write the file again."
            )


class Runs:
    """Chunks that lie scattered over a file, read as if they were joined. Neighbours form one run."""

    def __init__(self, file: OpenFile, offsets: Integers, chunk_bytes: int) -> None:
        self._file = file
        firsts = np.flatnonzero(np.append(True, offsets[1:] != offsets[:-1] + chunk_bytes))
        # Memory views, since they yield plain integers.
        self._bounds = (np.append(firsts, len(offsets)) * chunk_bytes).data
        self._shifts = (offsets[firsts] - firsts * chunk_bytes).data

    def read(self, position: int, target: memoryview) -> None:
        bounds, end = self._bounds, position + len(target)
        first = bisect_right(bounds, position) - 1
        if end <= bounds[first + 1]:
            self._file.read(position + self._shifts[first], target)
            return
        last = bisect_left(bounds, end, first)
        cuts = [position, *bounds[first + 1 : last], end]
        runs = list(zip(cuts, cuts[1:], self._shifts[first:last], strict=False))
        if len(runs) > _FEW_RUNS:
            low, high = min(start + shift for start, _, shift in runs), max(stop + shift for _, stop, shift in runs)
            if high - low < len(runs) * _BYTES_PER_CALL:
                span = np.empty(high - low, np.uint8).data
                self._file.read(low, span)
                target[:] = b"".join([span[start + shift - low : stop + shift - low] for start, stop, shift in runs])
                return
        for start, stop, shift in runs:
            self._file.read(start + shift, target[start - position : stop - position])
