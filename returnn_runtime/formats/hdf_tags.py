"""The tags of HDF files, kept as bytes and decoded a batch at a time."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import h5py
import numpy as np
from numpy.typing import NDArray

from returnn_runtime.errors import DataError
from returnn_runtime.formats.hdf_bytes import Integers
from returnn_runtime.formats.hdf_packed import Packed

_BLOCK = 8192  # tags that are handled at once


class StoredTags(NamedTuple):
    """The bytes of a file's tags, joined, and how many belong to each. A tag ends at its first NUL."""

    codes: NDArray[np.uint8]
    sizes: Integers


def read_tags(stored: Any) -> StoredTags:
    if not h5py.check_string_dtype(stored.dtype) or stored.ndim != 1:
        raise ValueError(f"seqTags holds {stored.dtype} in the shape {stored.shape}, not a list of strings")
    if stored.dtype.kind == "S":
        return StoredTags(stored[...].view(np.uint8), np.full(len(stored), stored.dtype.itemsize))
    codes, sizes = bytearray(), np.empty(len(stored), np.int64)
    for start in range(0, len(sizes), _BLOCK):
        tags = stored[start : start + _BLOCK].tolist()
        codes += b"".join(tags)
        sizes[start : start + _BLOCK] = np.fromiter(map(len, tags), np.int64, len(tags))
    return StoredTags(np.frombuffer(codes, np.uint8), sizes)


class Tags:
    """The tags of several files, numbered through."""

    def __init__(self, names: Sequence[str], parts: Sequence[StoredTags]) -> None:
        self._names, self._ends = names, np.cumsum([len(part.sizes) for part in parts])
        self._sizes = np.concatenate([part.sizes for part in parts])
        self._starts = np.cumsum(self._sizes) - self._sizes
        self._packed = Packed.joining([part.codes for part in parts], int(self._sizes.max(initial=1)))

    def as_list(self, indices: Integers) -> list[str]:
        tags: list[str] = []
        for start in range(0, len(indices), _BLOCK):
            tags += self.as_array(indices[start : start + _BLOCK]).tolist()
        return tags

    def as_array(self, indices: Integers) -> NDArray[np.str_]:
        if not len(indices):
            return np.array([], dtype=str)
        sizes = self._sizes[indices]
        width = int(sizes.max(initial=1))
        codes = np.empty((len(indices), width), np.uint8)
        self._packed.fill(codes, self._starts[indices], sizes)
        tags = codes.view(f"S{width}").ravel()
        if codes.max() < 0x80 and np.count_nonzero(codes) == np.char.str_len(tags).sum():  # ASCII, no NUL inside
            return codes.astype(np.uint32).view(f"U{width}").ravel()
        return np.array([self._decode(*pair) for pair in zip(tags.tolist(), indices.tolist(), strict=True)], dtype=str)

    def _decode(self, tag: bytes, index: int) -> str:
        try:
            return tag.partition(b"\0")[0].decode("utf-8")
        except UnicodeDecodeError:
            name = self._names[int(np.searchsorted(self._ends, index, side="right"))]
            raise DataError(f"{name}: the tag {tag!r} is not UTF-8. Write the file again.") from None
