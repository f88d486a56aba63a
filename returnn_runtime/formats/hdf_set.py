"""The sequences of several HDF files, numbered through and read a batch at a time."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from returnn_runtime.errors import DataError
from returnn_runtime.formats.hdf_reader import HdfFile

__all__ = ["HdfSet"]

Integers = NDArray[np.int64]


class HdfSet:
    """The first file that has sequences decides which keys there are. Closing the files is up to the caller."""

    def __init__(self, files: Sequence[HdfFile]) -> None:
        self.files = [file for file in files if file.num_seqs]
        if not self.files:
            raise DataError(f"There are no sequences in {', '.join(file.name for file in files)}.")
        first = self.files[0]
        self.specs = first.specs
        for file in self.files[1:]:
            for key, spec in self.specs.items():
                if (other := file.specs.get(key)) != spec:
                    raise DataError(f"{file.name} has {other} under {key!r}, but {first.name} has {spec}.")
        self.lengths = {key: np.concatenate([file.streams[key].lengths for file in self.files]) for key in self.specs}
        self._firsts = np.cumsum([0, *(file.num_seqs for file in self.files)])

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def tags(self, indices: Integers) -> list[str]:
        return [file.tags(np.array([index]))[0] for file, index in self._places(indices)]

    def tag_array(self, indices: Integers) -> NDArray[np.str_]:
        return np.array(self.tags(indices), dtype=str)

    def gather(
        self,
        key: str,
        indices: Integers,
        window: tuple[Integers, Integers] | None = None,
        allocate: Callable[[tuple[int, ...], np.dtype[Any]], NDArray[Any]] = np.empty,
    ) -> NDArray[Any]:
        """The sequences as one zero-padded batch. `window` has the start and length of a slice of each."""
        spec = self.specs[key]
        offsets, lengths = window or (np.zeros_like(indices), self.lengths[key][indices])
        shape = (len(indices), int(lengths.max(initial=0)), *spec.row_shape)
        batch = np.empty(shape, object) if spec.dtype == "string" else allocate(shape, np.dtype(spec.dtype))
        batch[...] = "" if spec.dtype == "string" else 0
        for row, (file, index), offset, length in zip(batch, self._places(indices), offsets, lengths, strict=True):
            stream = file.streams[key]
            start = stream._starts[index] + offset
            row[:length] = stream.rows[start : start + length]
        return batch

    def _places(self, indices: Integers) -> list[tuple[HdfFile, int]]:
        owners = np.searchsorted(self._firsts, indices, side="right") - 1
        return [(self.files[owner], index - self._firsts[owner]) for owner, index in zip(owners, indices, strict=True)]
