"""Writing RETURNN's HDF files, in the contiguous layout that can be mapped into memory."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, Self

import h5py
import numpy as np
from numpy.typing import NDArray

from returnn_runtime.formats.atomic import atomic_path
from returnn_runtime.formats.hdf_reader import HdfFile
from returnn_runtime.upstream import known_as

_BLOCK_BYTES = 16 << 20


class _Spool:
    """The rows of one key, kept aside until their number is known: only then can HDF store them in one piece."""

    def __init__(self, folder: Path, dtype: str, row_shape: tuple[int, ...], dim: int | None) -> None:
        self.dtype = np.dtype(object if dtype == "string" else dtype)
        self.row_shape, self.dim = row_shape, dim
        self.lengths: list[int] = []
        self._strings: list[Any] = []
        self._file = tempfile.SpooledTemporaryFile(_BLOCK_BYTES, dir=str(folder))  # noqa: SIM115

    @classmethod
    def like(cls, folder: Path, rows: NDArray[Any], dim: int | None) -> Self:
        return cls(folder, "string" if rows.dtype.kind in "USO" else rows.dtype.name, rows.shape[1:], dim)

    def cast(self, rows: NDArray[Any], what: str) -> NDArray[Any]:
        if rows.shape[1:] != self.row_shape:
            raise ValueError(f"{what}: rows of shape {rows.shape[1:]} do not fit those of shape {self.row_shape}.")
        cast = rows.astype(self.dtype, copy=False)
        if self.dtype.kind in "iu" and cast is not rows and not np.array_equal(cast, rows):
            raise ValueError(f"{what}: these {rows.dtype} values do not fit the file's {self.dtype}.")
        return cast

    def append(self, rows: NDArray[Any], lengths: Sequence[int]) -> None:
        self.lengths += lengths
        if self.dtype.kind == "O":
            self._strings += rows.tolist()
        else:
            self._file.write(rows.tobytes())

    def store(self, group: Any, name: str) -> None:
        shape = (sum(self.lengths), *self.row_shape)
        if self.dtype.kind == "O":
            group.create_dataset(name, shape, h5py.string_dtype(), np.array(self._strings, dtype=object))
            return
        target = group.create_dataset(name, shape, self.dtype)
        row_bytes = self.dtype.itemsize * int(np.prod(self.row_shape))
        self._file.seek(0)
        step = _BLOCK_BYTES // max(row_bytes, 1) + 1
        for start in range(0, shape[0] if row_bytes else 0, step):
            block = np.frombuffer(self._file.read(step * row_bytes), self.dtype)
            target[start : start + step] = block.reshape(-1, *self.row_shape)

    def close(self) -> None:
        self._file.close()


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
        *,
        extend_existing_file: bool = False,
        extra_labels: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        """`dim` counts features or classes, `ndim` a sequence's axes. `extra_type` has (dim, ndim, dtype) by key."""
        self.filename = os.fspath(filename)
        self.dim = dim
        self.ndim = ndim or (1 if dim is None else 2)
        if labels and len(labels) != dim:
            raise ValueError(f"{self.filename}: there are {len(labels)} labels, but `dim` is {dim}.")
        self._labels = {"data": labels or [], **(extra_labels or {})}
        self._folder = Path(self.filename).absolute().parent
        self._folder.mkdir(parents=True, exist_ok=True)
        self._tags: list[bytes] = []
        self._spools: dict[str, _Spool] = {}
        self._is_open, self._may_replace = True, extend_existing_file
        for key, (size, axes, dtype) in (extra_type or {}).items():
            if axes > 2 or (axes == 2 and not size) or key in ("data", "inputs"):
                raise ValueError(f"{self.filename}: extra {key!r} must be (time,) or (time, dim), and not be the data.")
            self._spools[key] = _Spool(self._folder, dtype, (size,) if size and axes == 2 else (), size)
        if extend_existing_file:
            self._take_over()
        self._refuse_to_overwrite()

    def insert_batch(
        self,
        inputs: NDArray[Any],
        seq_len: Sequence[int] | NDArray[Any] | Mapping[int, Any],
        seq_tag: Sequence[str | bytes],
        extra: Mapping[str, Any] | None = None,
    ) -> None:
        """Add the padded `inputs`. `seq_len` has the lengths, or those of several axes. Extras are stored whole."""
        if not self._is_open:
            raise ValueError(f"{self.filename} is already closed.")
        inputs, count = np.asarray(inputs), len(seq_tag)
        by_axis = seq_len if isinstance(seq_len, Mapping) else {0: seq_len}
        extents = [np.asarray(by_axis[axis], dtype=np.int64) for axis in range(len(by_axis))]
        parts = {"data": self._unpadded(inputs, extents, count)}
        extras = {**(extra or {}), **({"sizes": np.stack(extents, 1).astype(np.int32)} if len(extents) > 1 else {})}
        for key, value in extras.items():
            values = np.asarray(value)
            if key in parts or values.shape[:1] != (count,):
                raise ValueError(
                    f"{self.filename}: extra {key!r} has shape {values.shape}, but there are {count} tags."
                )
            values = values[:, None] if values.ndim == 1 else values
            parts[key] = values.reshape(count * values.shape[1], *values.shape[2:]), [values.shape[1]] * count
        # All is checked before anything is added, so that a refused batch leaves no trace.
        spools = {key: self._spool_for(key, rows) for key, (rows, _) in parts.items()}
        cast = {key: spools[key].cast(rows, f"{self.filename}, {key!r}") for key, (rows, _) in parts.items()}
        tags = [tag if isinstance(tag, bytes) else str(tag).encode("utf-8") for tag in seq_tag]
        self._spools |= spools
        for key, spool in self._spools.items():
            if key in parts:
                spool.append(cast[key], parts[key][1])
            else:
                spool.lengths += [0] * count
        self._tags += tags

    def close(self) -> None:
        if not self._is_open:
            return
        self._refuse_to_overwrite()
        with atomic_path(self.filename) as partial, h5py.File(partial, "w", locking=False) as file:
            self._store(file)
        self._discard()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        if error_type is None:
            self.close()
        self._discard()

    def _unpadded(self, inputs: NDArray[Any], extents: list[NDArray[Any]], count: int) -> tuple[Any, list[int]]:
        if inputs.ndim != self.ndim + 1 or len(inputs) != count or not 0 <= self.ndim - len(extents) <= 1:
            raise ValueError(
                f"{self.filename}: inputs of shape {inputs.shape} with lengths for {len(extents)} axes "
                f"do not fit {count} tags and ndim={self.ndim}."
            )
        if len(extents) < self.ndim and self.dim not in (None, inputs.shape[-1]):
            raise ValueError(f"{self.filename}: the inputs have {inputs.shape[-1]} features, but `dim` is {self.dim}.")
        mask = np.ones(count, dtype=bool)
        for axis, (lengths, size) in enumerate(zip(extents, inputs.shape[1:], strict=False)):
            if lengths.shape != (count,) or not all(0 <= length <= size for length in lengths.tolist()):
                raise ValueError(f"{self.filename}: the lengths {lengths} do not fit inputs of shape {inputs.shape}.")
            mask = mask[..., None] & (np.arange(size) < lengths.reshape(count, *[1] * (axis + 1)))
        return inputs[mask], mask.sum(axis=tuple(range(1, mask.ndim))).tolist()

    def _spool_for(self, key: str, rows: NDArray[Any]) -> _Spool:
        if key in self._spools:
            return self._spools[key]
        if self._tags:
            raise ValueError(f"{self.filename}: extra {key!r} is new. Name it in `extra_type`, or in the first batch.")
        return _Spool.like(self._folder, rows, self.dim if key == "data" else rows.shape[-1] if rows.ndim > 1 else None)

    def _store(self, file: Any) -> None:
        extras = sorted(self._spools.keys() - {"data"})
        data = self._spools.get("data") or _Spool(self._folder, "float32", (self.dim or 1,) * (self.ndim > 1), self.dim)
        data.store(file, "inputs")
        file["labels"] = _strings(self._labels["data"])
        file["seqTags"] = np.array(self._tags, dtype=bytes)
        columns = [self._spools[key].lengths for key in extras] or [[0] * len(self._tags)]
        file["seqLengths"] = np.array([data.lengths, *columns], dtype=np.int32).T
        size = self.dim or 1
        file.attrs.update(numSeqs=len(self._tags), numTimesteps=sum(data.lengths))
        file.attrs.update(inputPattSize=size, numLabels=size, numDims=1)
        for key in extras:
            spool = self._spools[key]
            spool.store(file.require_group("targets/data"), key)
            file.require_group("targets/size").attrs[key] = [spool.dim or 1, 1 + len(spool.row_shape)]
            file[f"targets/labels/{key}"] = _strings(self._labels.get(key, ["dummy-label"]))

    def _take_over(self) -> None:
        with closing(HdfFile(self.filename)) as old:
            self._labels = {"data": [], **old.labels, **{key: names for key, names in self._labels.items() if names}}
            self._tags = [tag.encode("utf-8") for tag in old.tags(np.arange(old.num_seqs))]
            for spool in self._spools.values():
                spool.lengths = [0] * old.num_seqs
            for key, stream in old.streams.items() if old.num_seqs else ():
                spec = stream.spec
                spool = _Spool(self._folder, spec.dtype, spec.row_shape, (spec.classes, *spec.row_shape)[-1])
                spool.append(spool.cast(stream.rows[: stream.lengths.sum()], self.filename), stream.lengths.tolist())
                self._spools[key] = spool

    def _refuse_to_overwrite(self) -> None:
        if not self._may_replace and os.path.lexists(self.filename):
            raise FileExistsError(f"{self.filename} exists. Delete it, or pass extend_existing_file=True.")

    def _discard(self) -> None:
        self._is_open = False
        for spool in self._spools.values():
            spool.close()


def _strings(names: Sequence[str]) -> NDArray[Any]:
    return np.array([name.encode("utf-8") for name in names], dtype=bytes)
