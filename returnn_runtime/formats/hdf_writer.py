"""Writing RETURNN's HDF files, with each key in one piece, which is the fastest to read."""

import os
from collections.abc import Mapping, Sequence
from contextlib import closing
from itertools import repeat
from pathlib import Path
from typing import Any, Self

import h5py
import numpy as np
from numpy.typing import NDArray

from returnn_runtime.errors import ConfigError
from returnn_runtime.formats.atomic import atomic_path
from returnn_runtime.formats.hdf_batch import Joined, join_extra, join_inputs
from returnn_runtime.formats.hdf_reader import HdfFile, StreamSpec
from returnn_runtime.formats.hdf_set import HdfSet
from returnn_runtime.formats.hdf_spool import Column, StringSpool, encoded
from returnn_runtime.upstream import known_as

__all__ = ["SimpleHDFWriter"]

_BLOCK = 65536  # sequences whose tags or lengths are handled at once


@known_as("returnn.datasets.hdf")
class SimpleHDFWriter:
    """Collects sequences, and publishes the file on `close()`. As a context manager it publishes only on success."""

    def __init__(
        self,
        filename: str | os.PathLike[str],
        dim: int | None,
        labels: Sequence[str] | None = None,
        ndim: int | None = None,
        extra_type: Mapping[str, tuple[int | None, int, str]] | None = None,
        swmr: bool = False,
        extend_existing_file: bool = False,
        extra_labels: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        """`dim` counts features or classes, `ndim` a sequence's axes. `extra_type` has (dim, ndim, dtype) by key."""
        self.filename = os.fspath(filename)
        self.dim, self.labels, self.extend_existing_file = dim, labels, extend_existing_file
        self.ndim = (1 if dim is None else 2) if ndim is None else ndim
        if swmr:
            raise ConfigError(f"{self.filename}: `swmr` is not supported. The file can be read once it is closed.")
        self._target = Path(self.filename).absolute()
        self.tmp_filename: str | None = str(self._target.with_name(f".{self._target.name}.partial"))
        self._folder = self._target.parent
        self._folder.mkdir(parents=True, exist_ok=True)
        self._tags, self._has_failed = StringSpool(self._folder), False
        self._columns: dict[str, Column] = {}
        for key, (size, axes, dtype) in (extra_type or {}).items():
            if axes > 2 or (axes == 2 and not size):
                raise ValueError(f"{self.filename}: extra {key!r} must have the shape (), (time,) or (time, dim).")
            self._check_name(key)
            self._columns[key] = Column(self._folder, dtype, (size,) if size and axes == 2 else (), size)
        self._labels = {key: names for key, names in {**(extra_labels or {}), "data": labels}.items() if names}
        for key, size in {"data": dim, **{key: column.dim for key, column in self._columns.items()}}.items():
            if key in self._labels and len(self._labels[key]) != size:
                raise ValueError(f"{self.filename}: {key!r} has {len(self._labels[key])} labels, but dim {size}.")
        if extend_existing_file:
            self._take_over()
        self._refuse_to_overwrite()

    def __repr__(self) -> str:
        return f"SimpleHDFWriter({self.filename!r}, dim={self.dim}, ndim={self.ndim})"

    def insert_batch(
        self,
        inputs: NDArray[Any],
        seq_len: Sequence[int] | NDArray[Any] | Mapping[int, Any],
        seq_tag: Sequence[str | bytes],
        extra: Mapping[str, Any] | None = None,
    ) -> None:
        """Add the padded `inputs`. `seq_len` has the lengths, or those of several axes. Extras are stored whole."""
        if self.tmp_filename is None:
            raise ValueError(f"{self.filename} is already closed, or could not be written.")
        if not (count := len(seq_tag)) and not len(inputs):
            return
        key = "data"
        try:  # All is checked before anything is added, so that a refused batch leaves no trace.
            tags = encoded([tag if isinstance(tag, bytes) else str(tag) for tag in seq_tag])
            parts = join_inputs(inputs, seq_len, count, self.dim, self.ndim)
            for key, value in (extra or {}).items():
                if key in parts:
                    raise ValueError("the inputs take this name, so the extra needs another")
                parts[key] = join_extra(value, count)
            new = {}
            for key, (rows, lengths) in parts.items():
                if (column := self._columns.get(key)) is None:
                    column = new[key] = self._new_column(key, rows)
                parts[key] = Joined(column.fitted(rows), lengths)
        except ValueError as error:
            raise ValueError(f"{self.filename}, {key!r}: {error}.") from None
        self._columns |= new
        try:
            self._append(tags, parts)
        except BaseException as error:  # half a batch must never be published
            self._discard()
            self._has_failed = True
            if isinstance(error, OSError):
                raise OSError(error.errno, f"Cannot write {self.filename}: {error.strerror}") from None
            raise

    def close(self) -> None:
        if self._has_failed:
            raise OSError(f"{self.filename} is not written, since adding to it has failed.")
        if self.tmp_filename is None:
            return
        self._refuse_to_overwrite()
        with atomic_path(self._target) as partial, h5py.File(partial, "w", locking=False) as file:
            self._store(file)
        self._discard()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        try:
            if error_type is None:
                self.close()
        finally:
            self._discard()

    def _append(self, tags: list[bytes], parts: Mapping[str, Joined]) -> None:
        self._tags.extend(tags)
        for key, column in self._columns.items():
            if part := parts.get(key):
                column.rows.append(part.rows)
            column.add_lengths(part.lengths if part else repeat(0, len(tags)))

    def _new_column(self, key: str, rows: NDArray[Any]) -> Column:
        if self._tags.count:
            raise ValueError("this extra is new. Name it in `extra_type`, or give it in the first batch")
        if key != "data":
            self._check_name(key)
        dim = self.dim if key == "data" else rows.shape[-1] if rows.ndim > 1 else None
        return Column(self._folder, rows.dtype, rows.shape[1:], dim)

    def _check_name(self, key: str) -> None:
        if key in ("data", "inputs", "", ".") or "/" in key:
            raise ValueError(f"{self.filename}: an extra cannot be named {key!r}.")

    def _store(self, file: Any) -> None:
        count, extras = self._tags.count, sorted(self._columns.keys() - {"data"})
        data = self._columns.get("data") or Column(self._folder, "float32", (self.dim or 1,) * (self.ndim > 1), None)
        data.rows.store(file, "inputs")
        file["labels"] = np.array(encoded(self._labels.get("data", [])), dtype=bytes)
        self._tags.store(file, "seqTags", fixed_width=True)
        columns = [data, *(self._columns[key] for key in extras)]
        dtype = np.int32 if max(column.rows.count for column in columns) < 2**31 else np.int64
        lengths = file.create_dataset("seqLengths", (count, max(len(columns), 2)), dtype)
        for start in range(0, count, _BLOCK):
            block = [column.lengths(start, _BLOCK) for column in columns]
            lengths[start : start + _BLOCK] = np.stack(block if extras else [block[0], np.zeros_like(block[0])], axis=1)
        size = data.dim or self.dim or 1
        file.attrs.update(numSeqs=count, numTimesteps=data.rows.count, inputPattSize=size, numLabels=size, numDims=1)
        for key in extras:
            column = self._columns[key]
            column.rows.store(file.require_group("targets/data"), key)
            file.require_group("targets/size").attrs[key] = [column.dim or 1, 1 + len(column.rows.row_shape)]
            file[f"targets/labels/{key}"] = np.array(encoded(self._labels.get(key, ["dummy-label"])), dtype=bytes)

    def _take_over(self) -> None:
        with closing(HdfFile(self.filename)) as old:
            self._labels = old.labels | self._labels
            for key, stream in old.streams.items():
                spec = stream.spec
                if old.num_seqs or key != "data":  # an empty file says nothing of its inputs
                    column = self._columns[key] = Column(self._folder, spec.dtype, spec.row_shape, spec.dim)
                    column.add_lengths(stream.lengths.tolist())
                    for block in old.blocks(key):
                        column.rows.append(column.fitted(block))
            if not old.num_seqs:
                return
            self._adopt_dim(old.specs.get("data"))
            for key in self._columns.keys() - old.streams.keys():
                self._columns[key].add_lengths(repeat(0, old.num_seqs))
            sequences = HdfSet([old])
            for start in range(0, old.num_seqs, _BLOCK):
                self._tags.extend(encoded(sequences.tags(np.arange(start, min(start + _BLOCK, old.num_seqs)))))

    def _adopt_dim(self, old: StreamSpec | None) -> None:
        """An extended file may gain classes, unless that leaves some of them without a name."""
        if old and self.dim in (None, old.dim):
            return
        names = self._labels.get("data")
        if not old or not self.dim or old.row_shape or self.dim < old.dim or (names and len(names) != self.dim):
            found = f"{old or 'no inputs'}{f' with {len(names)} names' if names else ''}"
            raise ValueError(f"{self.filename} has {found}, which inputs of dim {self.dim} cannot extend.")
        self._columns["data"].dim = self.dim

    def _refuse_to_overwrite(self) -> None:
        if not self.extend_existing_file and os.path.lexists(self._target):
            raise FileExistsError(f"{self.filename} exists. Delete it, or pass extend_existing_file=True.")

    def _discard(self) -> None:
        self.tmp_filename = None
        self._tags.close()
        for column in self._columns.values():
            column.close()
