"""The sequences of several HDF files, numbered through and read a batch at a time."""

from collections.abc import Sequence
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from returnn_runtime.errors import DataError
from returnn_runtime.formats.buffers import Buffers
from returnn_runtime.formats.hdf_bytes import Integers
from returnn_runtime.formats.hdf_packed import Packed
from returnn_runtime.formats.hdf_reader import HdfFile
from returnn_runtime.formats.hdf_tags import Tags

__all__ = ["HdfSet"]

_SHORT_BYTES = 4096  # for a sequence below this, a system call costs more than the copying
_MEMORY_BYTES = 128 << 20  # the most that is kept of one key
_BYTES_PER_READ = 8192  # loading this much costs about as much as reading one sequence


class HdfSet:
    """The first file that has sequences decides which keys there are. Closing the files is up to the caller."""

    def __init__(self, files: Sequence[HdfFile]) -> None:
        self.files = [file for file in files if file.num_seqs]
        if not self.files:
            raise DataError(f"There are no sequences in {', '.join(file.name for file in files)}.")
        first = self.files[0]
        self.specs = first.specs
        for file in self.files[1:]:
            file.require_like(first)
        self._keys = {key: _Key(self.files, key) for key in self.specs}
        self.lengths = {key: reader.lengths for key, reader in self._keys.items()}
        self._count = sum(file.num_seqs for file in self.files)

    def __len__(self) -> int:
        return self._count

    def tags(self, indices: Integers) -> list[str]:
        return self._tags.as_list(indices)

    def tag_array(self, indices: Integers) -> NDArray[np.str_]:
        return self._tags.as_array(indices)

    def gather(self, key: str, indices: Integers, window: tuple[Integers, Integers] | None = None) -> NDArray[Any]:
        """The sequences as one zero-padded batch. `window` has the start and length of a slice within each."""
        reader = self._keys[key]
        starts, lengths = reader.starts[indices], reader.lengths[indices]
        if window is not None:
            skipped, taken = (np.asarray(part, np.int64) for part in window)
            if ((taken != 0) & ((skipped < 0) | (taken < 0) | (skipped + taken > lengths))).any():
                raise ValueError(f"The slices from {skipped} of lengths {taken} leave {key!r} of lengths {lengths}.")
            starts, lengths = starts + skipped * (taken != 0), taken
        batch = reader.buffers.empty((len(starts), int(lengths.max(initial=0)), *reader.row_shape), reader.dtype)
        if batch.size:
            reader.fill(batch, starts, lengths)
        return batch

    @cached_property
    def _tags(self) -> Tags:
        return Tags([file.name for file in self.files], [file.stored_tags() for file in self.files])


class _Key:
    """The rows of one key, numbered through all files."""

    def __init__(self, files: Sequence[HdfFile], key: str) -> None:
        self._files, self._key = files, key
        streams = [file.streams[key] for file in files]
        self.dtype, self.row_shape = streams[0].spec.numpy_dtype, streams[0].spec.row_shape
        self.lengths = np.concatenate([stream.lengths for stream in streams]) if streams[1:] else streams[0].lengths
        self._rows = [stream.rows for stream in streams]
        self._first_rows = np.cumsum([0, *(stream.num_rows for stream in streams)])
        self._row_bytes = self.dtype.itemsize * prod(self.row_shape)
        self._bytes = int(self._first_rows[-1]) * self._row_bytes
        is_faster_in_memory = self._bytes < _SHORT_BYTES * len(self.lengths) or any(r.is_slow for r in self._rows)
        self._may_load = is_faster_in_memory and self._bytes <= _MEMORY_BYTES and not self.dtype.hasobject
        self._sequences_read = 0
        self.buffers = Buffers()

    @cached_property
    def starts(self) -> Integers:
        starts = np.cumsum(self.lengths, dtype=np.int64)
        starts -= self.lengths
        return starts

    def fill(self, batch: NDArray[Any], starts: Integers, lengths: Integers) -> None:
        # Loading waits until single reads have cost as much, so that a look at a few sequences stays cheap.
        if self._may_load and self._sequences_read * _BYTES_PER_READ >= self._bytes:
            self._packed.fill(batch, starts * self._row_bytes, lengths * self._row_bytes)
        else:
            self._read(batch, starts, lengths)
            self._sequences_read += len(batch)

    @cached_property
    def _packed(self) -> Packed:
        packed, end = Packed(self._bytes, int(self.lengths.max()) * self._row_bytes), 0
        for file in self._files:
            for block in file.blocks(self._key):
                packed.content[end : end + block.nbytes] = block.view(np.uint8).ravel()
                end += block.nbytes
        return packed

    def _read(self, batch: NDArray[Any], starts: Integers, lengths: Integers) -> None:
        padding = "" if self.dtype.hasobject else 0
        if is_small := batch[0].nbytes < _SHORT_BYTES:
            batch.fill(padding)
        owners = np.searchsorted(self._first_rows[:-1], starts, side="right") - 1
        by_file: dict[int, list[tuple[int, int, int]]] = {}
        places = zip(range(len(batch)), (starts - self._first_rows[owners]).tolist(), lengths.tolist(), strict=True)
        for owner, place in zip(owners.tolist(), places, strict=True):
            by_file.setdefault(owner, []).append(place)
        for owner, own in by_file.items():
            source, read = self._files[owner].source, self._rows[owner].read
            with source.explaining_errors():
                for slot, start, length in own:
                    if length:
                        read(start, batch[slot, :length])
                    if not is_small:
                        batch[slot, length:] = padding
                source.check_size()
