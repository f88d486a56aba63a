"""Reading one of RETURNN's HDF files, a batch at a time."""

import mmap
import os
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from returnn_runtime.errors import DataError

_LONG_SEQUENCE_BYTES = 1024  # from here on, one copy per sequence beats one indexed copy of all rows


@dataclass(frozen=True)
class StreamSpec:
    """What each sequence holds under one key: rows of `row_shape`, and for labels the number of classes if known."""

    dtype: str
    row_shape: tuple[int, ...]
    classes: int | None = None
    stated_dim: int | None = field(default=None, compare=False, repr=False)

    @property
    def dim(self) -> int:
        """RETURNN's `get_data_dim`."""
        return self.stated_dim or self.classes or (self.row_shape[-1] if self.row_shape else 1)

    @property
    def sparse(self) -> bool:
        """RETURNN's `is_data_sparse`."""
        return "int" in self.dtype and not self.row_shape

    @property
    def shape(self) -> list[int | None]:
        """RETURNN's `get_data_shape`, which tells only the last axis."""
        return [*(None for _ in self.row_shape[1:]), self.dim] if self.row_shape else []


class Stream:
    """All sequences of one key, joined along the first axis. Contiguous data is mapped into memory."""

    def __init__(self, rows: Any, lengths: NDArray[np.int64], spec: StreamSpec) -> None:
        self.rows, self.lengths, self.spec = rows, lengths, spec
        self._starts = np.cumsum(lengths) - lengths
        self._row_bytes = rows.dtype.itemsize * int(np.prod(spec.row_shape))

    @property
    def unmapped_bytes(self) -> int:
        return 0 if isinstance(self.rows, np.ndarray) else self._row_bytes * len(self.rows)

    def preload(self) -> None:
        """Read chunked data into memory, since h5py is slow to read a short piece."""
        self.rows = self.rows[...]

    def copy_into(self, batch: NDArray[Any], slots: NDArray[np.int64], indices: NDArray[np.int64]) -> None:
        """Put the sequences `indices` at the start of `batch[slots]`."""
        starts, lengths = self._starts[indices], self.lengths[indices]
        is_short = int(lengths.sum()) * self._row_bytes < _LONG_SEQUENCE_BYTES * len(indices)
        if is_short and isinstance(self.rows, np.ndarray):
            sequence, position = np.nonzero(np.arange(batch.shape[1]) < lengths[:, None])
            batch[slots[sequence], position] = self.rows[starts[sequence] + position]
        else:
            for slot, start, length in zip(slots.tolist(), starts.tolist(), lengths.tolist(), strict=True):
                batch[slot, :length] = self.rows[start : start + length]


class HdfFile:
    """An open file in the classic layout or that of RETURNN's writer, checked against its own lengths."""

    def __init__(self, path: str | os.PathLike[str], name: str | None = None) -> None:
        """`name` is what errors call the file, if `path` is only a copy."""
        self.path = os.fspath(path)
        self.name = name or self.path
        if not os.path.isfile(self.path):
            raise DataError(f"{self.name}: there is no such file.")
        try:
            # Without HDF's own lock, which some network file systems refuse.
            self._file = h5py.File(self.path, "r", locking=False)
            self.streams = self._open_streams()
        except DataError:
            raise
        except (OSError, KeyError, ValueError, RuntimeError) as error:
            if isinstance(error, OSError) and error.errno:  # the system's fault, not the file's
                raise OSError(error.errno, f"Cannot read {self.name}: {os.strerror(error.errno)}") from None
            message = f"{self.name} is damaged or is not one of RETURNN's HDF files: {error}. Write it again."
            raise DataError(message) from None
        self.num_seqs = len(self._file["seqLengths"])

    @property
    def specs(self) -> dict[str, StreamSpec]:
        return {key: stream.spec for key, stream in self.streams.items()}

    @property
    def labels(self) -> dict[str, list[str]]:
        """The names of the classes, for the keys that have them."""
        places = {key: "labels" if self._is_input(key) else f"targets/labels/{key}" for key in self.streams}
        names = {key: _decode(self._file[place][...]) for key, place in places.items() if place in self._file}
        return {key: labels for key, labels in names.items() if labels not in ([], ["dummy-label"])}

    def tags(self, indices: NDArray[np.int64]) -> list[str]:
        return _decode(self._tags[indices])

    def close(self) -> None:
        self.streams = {}
        self._file.close()

    @cached_property
    def _tags(self) -> Any:
        return self._file["seqTags"][...]

    def _is_input(self, key: str) -> bool:
        return key == "data" and "inputs" in self._file

    def _open_streams(self) -> dict[str, Stream]:
        file = self._file
        places = {"data": "inputs"} if "inputs" in file else {}
        places |= {key: f"targets/data/{key}" for key in sorted(file.get("targets/data", ()))}
        lengths = file["seqLengths"][...].astype(np.int64)
        if lengths.ndim == 1:
            lengths = np.repeat(lengths[:, None], len(places), axis=1)
        # A file without targets has a second column that belongs to nothing.
        if lengths.shape[1] < len(places) or (len(places) > 1 and lengths.shape[1] > len(places)):
            raise DataError(f"{self.name}: seqLengths has {lengths.shape[1]} columns for the keys {list(places)}.")
        if len(file["seqTags"]) != len(lengths):
            raise DataError(f"{self.name}: there are {len(file['seqTags'])} tags for {len(lengths)} sequences.")
        with open(self.path, "rb") as raw:
            memory = mmap.mmap(raw.fileno(), 0, access=mmap.ACCESS_READ)
        streams = {}
        for column, (key, place) in enumerate(places.items()):
            rows, own = file[place], np.ascontiguousarray(lengths[:, column])
            if own.min(initial=0) < 0 or own.sum() > len(rows):
                raise DataError(
                    f"{self.name}: the lengths of {key!r} add up to {own.sum()} (the least is {own.min()}), "
                    f"but the file holds {len(rows)} rows. Write it again."
                )
            streams[key] = Stream(_mapped(rows, memory), own, self._spec(key, rows))
        return streams

    def _spec(self, key: str, rows: Any) -> StreamSpec:
        if h5py.check_string_dtype(rows.dtype):
            return StreamSpec("string", rows.shape[1:])
        classes = 0
        if rows.ndim == 1 and rows.dtype.kind in "iu":
            attributes = self._file.attrs if self._is_input(key) else self._file["targets/size"].attrs
            classes = int(np.ravel(attributes.get("inputPattSize" if self._is_input(key) else key, 0))[0])
        # Writers put 1 where they were not told the number of classes.
        return StreamSpec(rows.dtype.name, rows.shape[1:], classes if classes > 1 else None)


def _mapped(rows: Any, memory: mmap.mmap) -> Any:
    if h5py.check_string_dtype(rows.dtype):
        return rows.asstr()[...]
    offset = rows.id.get_offset()
    if offset is None or not rows.size or rows.dtype.kind not in "biuf":
        return rows
    return np.frombuffer(memory, rows.dtype, rows.size, offset).reshape(rows.shape)


def _decode(strings: Any) -> list[str]:
    return [string.partition(b"\0")[0].decode("utf-8") for string in strings.tolist()]
