"""An array whose axes are `Dim`s, or a template for one."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from importlib import import_module
from types import EllipsisType, GenericAlias
from typing import Any

from returnn_runtime.config import behavior
from returnn_runtime.tensor import copies, lookups, padding
from returnn_runtime.tensor.dim import Dim, batch_dim
from returnn_runtime.tensor.elementwise import RawOperation, logical_and, logical_or, with_number, with_tensor
from returnn_runtime.tensor.raw import as_array, dtype_name, floor_divide, library_of
from returnn_runtime.tensor.shapes import dims_from_shape, sparse_dim_from
from returnn_runtime.upstream import known_as

__all__ = ["Tensor", "dtype_name", "wrap"]

_Operator = Callable[["Tensor", Any], "Tensor"]
_new = object.__new__


def _arithmetic(operation: RawOperation) -> tuple[_Operator, _Operator]:
    def forward(self: Tensor, other: Any) -> Tensor:
        if isinstance(other, Tensor):
            return with_tensor(self, operation, other)
        return with_number(self, operation, other)

    def reflected(self: Tensor, other: Any) -> Tensor:
        return with_number(self, operation, other, is_reflected=True)

    return forward, reflected


def _comparison(operation: RawOperation) -> _Operator:
    apply = _arithmetic(operation)[0]

    def compare(self: Tensor, other: Any) -> Tensor:
        result = apply(self, other)
        result.sparse_dim = None
        return result

    return compare


_equal, _not_equal = _comparison(operator.eq), _comparison(operator.ne)


@known_as("returnn.tensor.tensor")
class Tensor:
    """A NumPy array or torch tensor (`raw_tensor`) with named dimensions. Without one it describes what is to come.

    Give `dims` and `dtype`, or the short spelling (`dim`, `sparse`, `shape`), which RETURNN calls version 1.
    The runtime's own code uses `raw`, `wrap` and `holding`, which check nothing.
    """

    __slots__ = ("__weakref__", "_dtype", "_spelling", "dims", "feature_dim", "name", "raw", "sparse_dim")
    __class_getitem__ = classmethod(GenericAlias)  # type: ignore[var-annotated]
    __array_ufunc__ = None  # so that a NumPy number on the left leaves the operator to this class
    size_dtype = "int32"

    name: str
    dims: tuple[Dim, ...]
    raw: Any
    sparse_dim: Dim | None
    feature_dim: Dim | None
    _dtype: str | None
    """None stands for that of `raw`."""
    _spelling: dict[str, Any] | None
    """The constructor's rare arguments, which enter a job's hash."""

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
        placeholder: Any = None,
    ) -> None:
        self.name, self.raw = name, None
        is_short = (version or (1 if dims is None else 2)) == 1
        self.sparse_dim = sparse_dim_from(name, sparse_dim, sparse=sparse, dim=dim, vocab=vocab)
        if dtype is None and not is_short:
            raise ValueError(f"Tensor {name!r} has `dims`, so it needs `dtype` too.")
        self._dtype = dtype or ("int32" if self.sparse else "float32")
        dims = dim_tags if dims is None else dims
        if dims is None:
            if batch_dim_axis != 0:
                raise ValueError(f"Tensor {name!r}: `batch_dim_axis` must be 0. Give `dims` for another order.")
            dims = dims_from_shape(name, shape, dim=dim, sparse=self.sparse, has_time=time_dim_axis is not None)
            for varying in (axis for axis in dims[1:] if axis.is_dynamic()):
                varying.dyn_size_ext = Tensor(f"{varying.name}:size", [batch_dim], "int32")
        self.dims = tuple(dims)
        if not all(isinstance(axis, Dim) for axis in self.dims):
            raise TypeError(f"Tensor {name!r}: `dims` must hold Dim objects, but is {dims!r}.")
        spelling: dict[str, Any] = {} if available_for_inference else {"available_for_inference": False}
        if feature_dim is not None:
            feature_dim_axis = self.get_axis_from_description(feature_dim)
        if is_short:
            # An axis that was left open stays out of the hash, unlike one that was set to None.
            given = {"feature_dim_axis": feature_dim_axis, "time_dim_axis": time_dim_axis, "version": 1}
            spelling |= {key: value for key, value in given.items() if value is not ...}
        self._spelling = spelling or None
        self.feature_dim_axis = self._implied_feature_axis() if feature_dim_axis is ... else feature_dim_axis
        self.raw_tensor = placeholder if raw_tensor is None else raw_tensor

    # Contents

    @property
    def raw_tensor(self) -> Any:
        return self.raw

    @raw_tensor.setter
    def raw_tensor(self, raw: Any) -> None:
        dtype = self.dtype
        if raw is not None:
            shape = raw.shape
            if len(shape) != len(self.dims) or any(
                dim.dimension is not None and dim.dimension != size for dim, size in zip(self.dims, shape, strict=True)
            ):
                raise ValueError(f"{self} cannot hold a raw tensor of shape {tuple(shape)}.")
            if dtype_name(raw) != dtype:
                raise ValueError(f"{self} cannot hold a raw tensor of dtype {dtype_name(raw)}.")
        self.raw, self._dtype = raw, dtype if raw is None else None

    placeholder = raw_tensor

    @property
    def dtype(self) -> str:
        return self._dtype or dtype_name(self.raw)

    @dtype.setter
    def dtype(self, dtype: str) -> None:
        self._dtype = dtype

    @property
    def device(self) -> str | None:
        return None if self.raw is None else str(getattr(self.raw, "device", "cpu"))

    def reset(self) -> None:
        self.raw_tensor = None

    # Dimensions

    @property
    def sparse(self) -> bool:
        return self.sparse_dim is not None

    @property
    def feature_dim_axis(self) -> int | None:
        if self.feature_dim is None:
            return None
        same = [axis for axis, dim in enumerate(self.dims) if dim is self.feature_dim]
        return same[-1] if same else self.get_axis_from_description(self.feature_dim)

    @feature_dim_axis.setter
    def feature_dim_axis(self, axis: int | None) -> None:
        self.feature_dim = None if axis is None else self.dims[axis]

    def _implied_feature_axis(self) -> int | None:
        if self.version > 1 or self.sparse:
            return None
        return max((axis for axis, dim in enumerate(self.dims) if dim.is_static()), default=None)

    @property
    def feature_dim_or_sparse_dim(self) -> Dim | None:
        return self.sparse_dim or self.feature_dim

    @property
    def dim(self) -> int | None:
        """The number of classes or of features."""
        dim = self.feature_dim_or_sparse_dim
        return None if dim is None else dim.dimension

    @property
    def vocab(self) -> Any:
        dim = self.feature_dim_or_sparse_dim
        return None if dim is None else dim.vocab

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
    def batch_dim_axis(self) -> int | None:
        return next((axis for axis, dim in enumerate(self.dims) if dim.is_batch_dim()), None)

    @property
    def time_dim_axis(self) -> int | None:
        """That of the first dynamic dimension that is not the batch."""
        return next((axis for axis, dim in enumerate(self.dims) if dim.is_dynamic() and not dim.is_batch_dim()), None)

    find_matching_dim_map = lookups.find_matching_dim_map
    get_axes_from_description = lookups.get_axes_from_description
    get_axis_from_description = lookups.get_axis_from_description
    get_batch_dim_tag = lookups.get_batch_dim_tag
    get_dim = lookups.get_dim
    get_dim_tag = lookups.get_dim_tag
    get_dyn_size_tags = lookups.get_dyn_size_tags
    get_sequence_lengths = lookups.get_sequence_lengths
    get_time_dim_tag = lookups.get_time_dim_tag
    have_batch_axis = lookups.have_batch_axis
    have_feature_axis = lookups.have_feature_axis
    have_time_axis = lookups.have_time_axis
    remaining_dims = lookups.remaining_dims
    verify_out_shape = lookups.verify_out_shape

    # Copies

    def holding(self, raw: Any, name: str | None = None) -> Tensor:
        """A copy on `raw`, in its dtype, where `raw` is known to fit."""
        twin = _new(Tensor)
        twin.name = name or self.name
        twin.dims = self.dims
        twin.raw = raw
        twin.sparse_dim = self.sparse_dim
        twin.feature_dim = self.feature_dim
        twin._dtype = self.dtype if raw is None else None
        twin._spelling = self._spelling
        return twin

    def holding_as(self, raw: Any, dims: tuple[Dim, ...]) -> Tensor:
        """Like `holding`, with other dimensions. The feature dimension is kept if it is among them."""
        feature = self.feature_dim
        if feature is not None and not (dims and (dims[-1] is feature or feature in dims)):
            feature = None
        return wrap(raw, dims, self.sparse_dim, feature, self.name)

    def copy(self, name: str | None = None) -> Tensor:
        """Another `Tensor` on the same raw tensor."""
        return self.holding(self.raw, name)

    def copy_template(self, name: str | None = None, *, dtype: str | None = None) -> Tensor:
        template = self.holding(None, name)
        template._dtype = dtype or template._dtype
        return template

    copy_add_dim_by_tag = copies.copy_add_dim_by_tag
    copy_as_batch_major = copies.copy_as_batch_major
    copy_as_time_major = copies.copy_as_time_major
    copy_compatible_to = copies.copy_compatible_to
    copy_compatible_to_dims = copies.copy_compatible_to_dims
    copy_compatible_to_dims_raw = copies.copy_compatible_to_dims_raw
    copy_move_axis = copies.copy_move_axis
    copy_swap_axes = copies.copy_swap_axes
    copy_template_excluding_axis = copies.copy_template_excluding_axis
    copy_template_new_dim_tags = copies.copy_template_new_dim_tags
    copy_template_replace_dim_tag = copies.copy_template_replace_dim_tag
    copy_transpose = copies.copy_transpose
    copy_with_feature_last = copies.copy_with_feature_last

    copy_masked = padding.copy_masked
    get_sequence_mask_broadcast = padding.get_sequence_mask_broadcast
    get_sequence_mask_tensor = padding.get_sequence_mask_tensor

    # Operators

    __add__, __radd__ = _arithmetic(operator.add)
    __sub__, __rsub__ = _arithmetic(operator.sub)
    __mul__, __rmul__ = _arithmetic(operator.mul)
    __truediv__, __rtruediv__ = _arithmetic(operator.truediv)
    __floordiv__, __rfloordiv__ = _arithmetic(floor_divide)
    __mod__, __rmod__ = _arithmetic(operator.mod)
    __pow__, __rpow__ = _arithmetic(operator.pow)
    __and__, __rand__ = _arithmetic(logical_and)
    __or__, __ror__ = _arithmetic(logical_or)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)

    def __eq__(self, other: object) -> Any:
        return _equal(self, other) if self._can_compare(other) else self is other

    def __ne__(self, other: object) -> Any:
        return _not_equal(self, other) if self._can_compare(other) else self is not other

    __hash__ = object.__hash__

    def _can_compare(self, other: object) -> bool:
        if isinstance(other, Tensor):
            return self.raw is not None and other.raw is not None
        if isinstance(other, str):
            return self.raw is not None and self.dtype == "string"
        return self.raw is not None and (isinstance(other, int | float | complex) or hasattr(other, "ndim"))

    def _mapped(self, function: str) -> Tensor:
        return self.holding(as_array(getattr(library_of(self.raw), function)(self.raw)))

    def __neg__(self) -> Tensor:
        return self._mapped("negative")

    def __invert__(self) -> Tensor:
        return self._mapped("logical_not")

    def __abs__(self) -> Tensor:
        return self._mapped("abs")

    def __ceil__(self) -> Tensor:
        return self._mapped("ceil")

    def __floor__(self) -> Tensor:
        return self._mapped("floor")

    def __bool__(self) -> bool:
        if behavior.is_on("tensor_bool_raises"):
            raise TypeError(f"{self} has no truth value. Ask `is not None`, or use its raw_tensor or rf.cond.")
        return True

    # Short cuts to the frontend, which is a layer above

    def mark_as_loss(self, name: str, **options: Any) -> None:
        _frontend().get_run_ctx().mark_as_loss(self, name, **options)

    def mark_as_output(self, name: str, *, shape: Sequence[Dim] | None = None) -> None:
        _frontend().get_run_ctx().mark_as_output(self, name, dims=shape)

    def mark_as_default_output(self, *, shape: Sequence[Dim] | None = None) -> None:
        self.mark_as_output("output", shape=shape)

    def num_elements(self) -> Any:
        return _frontend().num_elements_of_shape(self.dims)

    # Hashes and pickles

    @property
    def version(self) -> int:
        return 1 if "version" in (self._spelling or ()) else 2

    @property
    def available_for_inference(self) -> bool:
        return "available_for_inference" not in (self._spelling or ())

    @available_for_inference.setter
    def available_for_inference(self, is_available: bool) -> None:
        others = {key: value for key, value in (self._spelling or {}).items() if key != "available_for_inference"}
        self._spelling = others if is_available else others | {"available_for_inference": False}

    def get_kwargs(self) -> dict[str, Any]:
        """The arguments that make this template again. They are also what enters a job's hash."""
        kwargs: dict[str, Any] = {"name": self.name, "dims": self.dims, "dtype": self.dtype, **(self._spelling or {})}
        if self.version > 1 or "feature_dim_axis" in kwargs or self.feature_dim_axis != self._implied_feature_axis():
            kwargs["feature_dim_axis"] = self.feature_dim_axis
        if self.sparse:
            kwargs["sparse_dim"] = self.sparse_dim
        return kwargs

    def _sis_hash(self) -> bytes:
        from sisyphus.hash import sis_hash_helper  # only a manager that is already loaded calls this

        encoded: bytes = sis_hash_helper(self.get_kwargs())
        return encoded

    def __getstate__(self) -> dict[str, Any]:
        return {slot: getattr(self, slot) for slot in Tensor.__slots__[1:]} | getattr(self, "__dict__", {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_axes" in state:  # as the first releases stored it
            arguments = {key: value for key, value in state.items() if not key.startswith("_")}
            Tensor.__init__(self, **arguments, **state["_axes"], raw_tensor=state["_raw"])
            return
        for key, value in state.items():
            if key in Tensor.__slots__:
                object.__setattr__(self, key, value)
            else:
                vars(self)[key] = value

    def __repr__(self) -> str:
        sparse = f", sparse_dim={self.sparse_dim}" if self.sparse else ""
        return f"{type(self).__name__}({self.name!r}, {list(self.dims)}, {self.dtype!r}{sparse})"


def wrap(
    raw: Any, dims: tuple[Dim, ...], sparse_dim: Dim | None = None, feature_dim: Dim | None = None, name: str = "tensor"
) -> Tensor:
    """A `Tensor` on `raw` without any check, for operations that know their result. `dims` must be a tuple."""
    tensor = _new(Tensor)
    tensor.name = name
    tensor.dims = dims
    tensor.raw = raw
    tensor.sparse_dim = sparse_dim
    tensor.feature_dim = feature_dim
    tensor._dtype = tensor._spelling = None
    return tensor


def _frontend() -> Any:
    return import_module("returnn_runtime.frontend")
