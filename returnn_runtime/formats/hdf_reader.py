"""Opening one of RETURNN's HDF files: what it holds, and whether that is what it claims."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from returnn_runtime.errors import DataError
from returnn_runtime.formats.hdf_bytes import Integers, OpenFile
from returnn_runtime.formats.hdf_rows import Rows, open_rows
from returnn_runtime.formats.hdf_tags import StoredTags, read_tags

__all__ = ["HdfFile", "StreamSpec"]

_TAGS_TO_READ_AT_ONCE = 1000  # quicker than opening the file again
_BLOCK_BYTES = 1 << 20
_STRING_BYTES = 1024  # a generous guess


@dataclass(frozen=True)
class StreamSpec:
    """What each sequence holds under one key: rows of `row_shape`, and for labels the number of classes if known."""

    dtype: str
    row_shape: tuple[int, ...]
    classes: int | None = None
    stated_dim: int | None = field(default=None, compare=False, repr=False)

    def __str__(self) -> str:
        if self.classes:
            return f"{self.dtype} labels of {self.classes} classes"
        return f"{self.dtype} rows of shape {self.row_shape}" if self.row_shape else f"{self.dtype} values"

    @property
    def numpy_dtype(self) -> np.dtype[Any]:
        return np.dtype(object if self.dtype == "string" else self.dtype)

    @property
    def dim(self) -> int:
        """RETURNN's `get_data_dim`."""
        if self.stated_dim is not None:
            return self.stated_dim
        return self.classes or (self.row_shape[-1] if self.row_shape else 1)

    @property
    def sparse(self) -> bool:
        """RETURNN's `is_data_sparse`."""
        return "int" in self.dtype and not self.row_shape

    @property
    def shape(self) -> list[int | None]:
        """RETURNN's `get_data_shape`, which tells only the last axis."""
        return [*(None for _ in self.row_shape[1:]), self.dim] if self.row_shape else []


@dataclass(frozen=True)
class Stream:
    """All sequences of one key, joined along the first axis into `num_rows` rows."""

    spec: StreamSpec
    lengths: Integers
    num_rows: int
    rows: Rows


class HdfFile:
    """An open file in the classic layout or that of RETURNN's writer, checked against its own lengths."""

    def __init__(self, path: str | os.PathLike[str], name: str | None = None) -> None:
        """`name` is what errors call the file, if `path` is only a copy."""
        self.path = os.fspath(path)
        self.name = name or self.path
        self.source = OpenFile(self.path, self.name)
        with ExitStack() as on_error:
            on_error.callback(self.source.close)
            with self._opened() as hdf:
                lengths, tags = self._array(hdf, "seqLengths")[...], self._array(hdf, "seqTags")
                self.num_seqs = len(lengths)
                if len(tags) != self.num_seqs:
                    raise DataError(f"{self.name}: there are {len(tags)} tags for {self.num_seqs} sequences.")
                self._has_inputs = hdf.id.links.exists(b"inputs")
                self.streams = self._open_streams(hdf, lengths)
                self._few_tags = read_tags(tags) if self.num_seqs <= _TAGS_TO_READ_AT_ONCE else None
            on_error.pop_all()

    @property
    def specs(self) -> dict[str, StreamSpec]:
        return {key: stream.spec for key, stream in self.streams.items()}

    @cached_property
    def labels(self) -> dict[str, list[str]]:
        """The names of the classes, for the keys that have them."""
        places = {key: "labels" if self._is_input(key) else f"targets/labels/{key}" for key in self.streams}
        with self._opened() as hdf:
            names = {key: _decode(hdf[place][...]) for key, place in places.items() if place in hdf}
        return {key: labels for key, labels in names.items() if labels not in ([], ["dummy-label"])}

    def require_like(self, model: "HdfFile") -> None:
        """Refuse this file unless it holds the same as `model` under each of that one's keys. It may have more."""
        if not (self.num_seqs and model.num_seqs):
            return
        specs = self.specs
        for key, expected in model.specs.items():
            if specs.get(key) != expected:
                raise DataError(
                    f"{self.name} has {specs.get(key, 'nothing')} under {key!r}, but {model.name} has {expected}. "
                    "The files of one dataset must be alike."
                )

    def stored_tags(self) -> StoredTags:
        if self._few_tags:
            return self._few_tags
        with self._opened() as hdf:
            return read_tags(hdf["seqTags"])

    def blocks(self, key: str) -> Iterator[NDArray[Any]]:
        """All rows of `key`, about a megabyte at a time."""
        stream = self.streams[key]
        dtype, row_shape = stream.spec.numpy_dtype, stream.spec.row_shape
        step = _BLOCK_BYTES // max((_STRING_BYTES if dtype.hasobject else dtype.itemsize) * prod(row_shape), 1) + 1
        for start in range(0, stream.num_rows, step):
            block = np.empty((min(step, stream.num_rows - start), *row_shape), dtype)
            if block.size:
                with self.source.explaining_errors():
                    stream.rows.read(start, block)
                    self.source.check_size()
            yield block
        stream.rows.release()

    def close(self) -> None:
        for stream in self.streams.values():
            stream.rows.release()
        self.source.close()

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        with self.source.explaining_errors(), self.source.open_hdf() as hdf:
            yield hdf

    def _is_input(self, key: str) -> bool:
        return key == "data" and self._has_inputs

    def _array(self, hdf: Any, place: str) -> Any:
        if not hdf.id.links.exists(place.encode()):
            raise KeyError(f"it has no {place}")
        if hdf.id.links.get_info(place.encode()).type == h5py.h5l.TYPE_EXTERNAL:
            raise DataError(f"{self.name}: {place} links to another file, which is not supported. Name that instead.")
        return h5py.Dataset(h5py.h5d.open(hdf.id, place.encode()), readonly=True)

    def _open_streams(self, hdf: Any, lengths: NDArray[Any]) -> dict[str, Stream]:
        targets = sorted(hdf["targets/data"]) if hdf.id.links.exists(b"targets") else []
        if self._has_inputs and "data" in targets:
            raise DataError(f"{self.name} has both inputs and a target named 'data'. Give the target another name.")
        places = ({"data": "inputs"} if self._has_inputs else {}) | {key: f"targets/data/{key}" for key in targets}
        if lengths.ndim == 1 or not self.num_seqs:
            lengths = np.repeat(lengths.reshape(-1, 1), len(places), axis=1)
        # A file without targets has a second column that belongs to nothing.
        if self.num_seqs and not (places and len(places) <= lengths.shape[1] <= len(places) + (len(places) == 1)):
            raise DataError(f"{self.name}: seqLengths has {lengths.shape[1]} columns for the keys {list(places)}.")
        streams = {}
        for column, (key, place) in enumerate(places.items()):
            stored, own = self._array(hdf, place), lengths[:, column].astype(np.int64)
            count, is_sane = int(own.sum()), own.min(initial=0) >= 0 and own.max(initial=0) <= len(stored)
            if not is_sane or count > len(stored):
                raise DataError(
                    f"{self.name}: the lengths of {key!r} add up to {count} (the least is {own.min()}), "
                    f"but the file holds {len(stored)} rows. Write it again."
                )
            rows = open_rows(self.source, stored, count, f"{self.name}: {key!r}")
            streams[key] = Stream(self._spec(hdf, key, stored), own, count, rows)
        return streams

    def _spec(self, hdf: Any, key: str, stored: Any) -> StreamSpec:
        row_shape, dtype = stored.shape[1:], stored.dtype
        if self._is_input(key):
            stated = row_shape[0] if row_shape else hdf.attrs.get("inputPattSize")
        else:
            stated = sizes.attrs.get(key) if (sizes := hdf.get("targets/size")) is not None else None
        dim = None if stated is None else int(np.ravel(stated)[0])
        if h5py.check_string_dtype(dtype):
            return StreamSpec("string", row_shape, None, dim)
        if dtype.kind not in "biufc":
            raise DataError(f"{self.name}: {key!r} holds {dtype}, but only numbers and strings are supported.")
        # Writers put 1 where they were not told the number of classes.
        has_classes = dtype.kind in "iu" and not row_shape and dim is not None and dim > 1
        return StreamSpec(dtype.name, row_shape, dim if has_classes else None, dim)


def _decode(strings: Any) -> list[str]:
    return [string.partition(b"\0")[0].decode("utf-8") for string in strings.tolist()]
