"""An array whose axes are `Dim`s, or a template for one."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from importlib import import_module
from types import EllipsisType
from typing import Any

from returnn_runtime.tensor.dim import Dim, batch_dim
from returnn_runtime.tensor.shapes import dims_from_shape
from returnn_runtime.upstream import known_as


@known_as("returnn.tensor.tensor")
class Tensor:
    """A NumPy array or torch tensor (`raw_tensor`) with named dimensions. Without one it describes what is to come.

    Give `dims` and `dtype`, or the short spelling (`dim`, `sparse`, `shape`), which RETURNN calls version 1.
    """

    def __init__(
        self,
        name: str,
        dims: Sequence[Dim] | None = None,
        dtype: str | None = None,
        *,
        sparse_dim: Dim | None = None,
        feature_dim: Dim | None = None,
        feature_dim_axis: int | EllipsisType | None = ...,
        raw_tensor: Any = None,
        available_for_inference: bool = True,
        version: int | None = None,
        dim: int | EllipsisType | None = ...,
        sparse: bool = False,
        shape: Sequence[int | None] | None = None,
        dim_tags: Sequence[Dim] | None = None,
        time_dim_axis: int | EllipsisType | None = ...,
        batch_dim_axis: int = 0,
        vocab: Any = None,
    ) -> None:
        self.name = name
        self.version = version or (1 if dims is None else 2)
        if isinstance(vocab, dict):
            vocab = import_module("returnn_runtime.vocabulary").Vocabulary.create_vocab(**vocab)
        if vocab is not None and sparse_dim is None and dim in (..., None):
            sparse, dim = True, vocab.num_labels
        if sparse and sparse_dim is None:
            if dim is ...:
                raise ValueError(f"Tensor {name!r} is sparse, so it needs `dim`, the number of classes.")
            sparse_dim = Dim(dim, name=f"{name}:classes", kind=Dim.Types.Feature)
        if vocab is not None:
            if sparse_dim is None or sparse_dim.dimension != vocab.num_labels:
                raise ValueError(f"Tensor {name!r} must be sparse, with the {vocab.num_labels} classes of its `vocab`.")
            sparse_dim.vocab = vocab
        self.sparse_dim = sparse_dim
        if dtype is None and self.version > 1:
            raise ValueError(f"Tensor {name!r} has `dims`, so it needs `dtype` too.")
        self.dtype = dtype or ("int32" if self.sparse else "float32")
        dims = dim_tags if dims is None else dims
        if dims is None:
            if batch_dim_axis != 0:
                raise ValueError(f"Tensor {name!r}: `batch_dim_axis` must be 0. Give `dims` for another order.")
            dims = dims_from_shape(name, shape, dim=dim, sparse=self.sparse, has_time=time_dim_axis is not None)
            for varying in (axis for axis in dims[1:] if axis.is_dynamic()):
                varying.dyn_size_ext = Tensor(f"{varying.name}:size", [batch_dim], "int32")
        if not all(isinstance(axis, Dim) for axis in dims):
            raise TypeError(f"Tensor {name!r}: `dims` must hold Dim objects, but is {dims!r}.")
        self.dims = tuple(dims)
        if feature_dim is not None:
            feature_dim_axis = self.get_axis_from_description(feature_dim)
        if isinstance(feature_dim_axis, int):
            feature_dim_axis = range(len(self.dims))[feature_dim_axis]
        # An axis that was left open stays out of the hash, unlike one that was set to None.
        self._axes: dict[str, int | None] = {}
        if feature_dim_axis is not ... or self.version > 1:
            self._axes["feature_dim_axis"] = None if feature_dim_axis is ... else feature_dim_axis
        if time_dim_axis is not ... and self.version == 1:
            self._axes["time_dim_axis"] = time_dim_axis
        self.available_for_inference = available_for_inference
        self.raw_tensor = raw_tensor

    @property
    def raw_tensor(self) -> Any:
        return self._raw

    @raw_tensor.setter
    def raw_tensor(self, raw: Any) -> None:
        if raw is not None:
            shape = raw.shape
            if len(shape) != len(self.dims) or any(
                dim.dimension not in (None, size) for dim, size in zip(self.dims, shape, strict=True)
            ):
                raise ValueError(f"{self} cannot hold a raw tensor of shape {tuple(shape)}.")
            if dtype_name(raw) != self.dtype:
                raise ValueError(f"{self} cannot hold a raw tensor of dtype {dtype_name(raw)}.")
        self._raw = raw

    @property
    def sparse(self) -> bool:
        return self.sparse_dim is not None

    @property
    def feature_dim_axis(self) -> int | None:
        if "feature_dim_axis" in self._axes or self.sparse:
            return self._axes.get("feature_dim_axis")
        return max((axis for axis, dim in enumerate(self.dims) if dim.is_static()), default=None)

    @property
    def feature_dim(self) -> Dim | None:
        return None if self.feature_dim_axis is None else self.dims[self.feature_dim_axis]

    @feature_dim.setter
    def feature_dim(self, dim: Dim | None) -> None:
        self._axes = self._axes | {"feature_dim_axis": None if dim is None else self.get_axis_from_description(dim)}

    @property
    def dim(self) -> int | None:
        """The number of classes or of features."""
        dim = self.sparse_dim or self.feature_dim
        return None if dim is None else dim.dimension

    @property
    def vocab(self) -> Any:
        return self.sparse_dim and self.sparse_dim.vocab

    @property
    def ndim(self) -> int:
        """The number of axes, without the batch dimension."""
        return len(self.shape)

    @property
    def batch_ndim(self) -> int:
        return len(self.dims)

    @property
    def batch_shape(self) -> tuple[int | None, ...]:
        return tuple(dim.dimension for dim in self.dims)

    @property
    def shape(self) -> tuple[int | None, ...]:
        """The static sizes, without the batch dimension."""
        return tuple(dim.dimension for dim in self.dims if not dim.is_batch_dim())

    @property
    def dim_tags(self) -> tuple[Dim, ...]:
        return self.dims

    @property
    def dims_set(self) -> set[Dim]:
        return set(self.dims)

    @property
    def device(self) -> str | None:
        return None if self._raw is None else str(getattr(self._raw, "device", "cpu"))

    def get_axis_from_description(self, dim: Dim) -> int:
        if dim not in self.dims:
            raise ValueError(f"{self} has no dimension {dim}.")
        return self.dims.index(dim)

    def get_batch_dim_tag(self) -> Dim:
        return self.dims[self.get_axis_from_description(batch_dim)]

    def get_time_dim_tag(self) -> Dim:
        """The first dynamic dimension that is not the batch."""
        for dim in self.dims:
            if dim.is_dynamic() and not dim.is_batch_dim():
                return dim
        raise ValueError(f"{self} has no time dimension.")

    def get_sequence_lengths(self) -> Any:
        return self.get_time_dim_tag().get_size_tensor().raw_tensor

    def copy(self, name: str | None = None) -> Tensor:
        """Another `Tensor` on the same raw tensor."""
        twin = object.__new__(Tensor)
        vars(twin).update(vars(self), name=name or self.name)
        return twin

    def copy_template(self, name: str | None = None, *, dtype: str | None = None) -> Tensor:
        template = self.copy(name)
        template._raw, template.dtype = None, dtype or self.dtype
        return template

    def holding(self, raw: Any, name: str | None = None) -> Tensor:
        """A copy on `raw`, in its dtype. For the runtime's own use, where `raw` is known to fit."""
        twin = self.copy(name)
        twin._raw, twin.dtype = raw, self.dtype if raw is None else dtype_name(raw)
        return twin

    def copy_template_new_dim_tags(self, dims: Sequence[Dim]) -> Tensor:
        """A template with other dimensions. The feature dimension is kept if it is among them."""
        template = self.copy_template()
        template.dims, template._axes = tuple(dims), {}
        template.feature_dim = self.feature_dim if self.feature_dim in template.dims else None
        return template

    def copy_transpose(self, dims: Sequence[Dim]) -> Tensor:
        if tuple(dims) == self.dims:
            return self.copy()
        if len(dims) != len(self.dims) or set(dims) != self.dims_set:
            raise ValueError(f"{self} cannot be put in the order {list(dims)}: the dimensions differ.")
        moved = self.copy_template_new_dim_tags(dims)
        moved.raw_tensor = None if self._raw is None else self.copy_compatible_to_dims_raw(dims)
        return moved

    def copy_compatible_to_dims_raw(self, dims: Sequence[Dim]) -> Any:
        """The raw tensor with its axes in the order of `dims`, and an axis of size 1 for each that it lacks."""
        order = [self.dims.index(dim) for dim in dims if dim in self.dims]
        if sorted(order) != list(range(len(self.dims))):
            raise ValueError(f"{self} does not fit the dimensions {list(dims)}.")
        raw = self._raw.permute(order) if hasattr(self._raw, "permute") else self._raw.transpose(order)
        return raw[tuple(slice(None) if dim in self.dims else None for dim in dims)]

    def get_kwargs(self) -> dict[str, Any]:
        """The arguments that make this template again. They are also what enters a job's hash."""
        kwargs: dict[str, Any] = {"name": self.name, "dims": self.dims, "dtype": self.dtype, **self._axes}
        if self.sparse:
            kwargs["sparse_dim"] = self.sparse_dim
        if self.version == 1:
            kwargs["version"] = 1
        if not self.available_for_inference:
            kwargs["available_for_inference"] = False
        return kwargs

    def _sis_hash(self) -> bytes:
        from sisyphus.hash import sis_hash_helper  # only a manager that is already loaded calls this

        encoded: bytes = sis_hash_helper(self.get_kwargs())
        return encoded

    def __repr__(self) -> str:
        sparse = f", sparse_dim={self.sparse_dim}" if self.sparse else ""
        return f"Tensor({self.name!r}, {list(self.dims)}, {self.dtype!r}{sparse})"


def dtype_name(raw: Any) -> str:
    """The name of the dtype of a NumPy array or torch tensor, such as "float32" or "string"."""
    return "string" if getattr(raw.dtype, "kind", "") in ("U", "O") else _name_of(raw.dtype)


@functools.cache  # NumPy takes microseconds to print a dtype
def _name_of(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")
