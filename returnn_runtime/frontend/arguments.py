"""The forms that the arguments of several operations share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

from returnn_runtime.lazy import torch
from returnn_runtime.tensor import Dim, Tensor
from returnn_runtime.tensor.axes import align
from returnn_runtime.tensor.copies import default_axis

Dims: TypeAlias = Dim | Sequence[Dim]
Number: TypeAlias = int | float | complex | bool
Operand: TypeAlias = Tensor | Number


def as_dims(dims: Dims) -> tuple[Dim, ...]:
    return (dims,) if isinstance(dims, Dim) else tuple(dims)


def torch_dtype(name: str) -> torch.dtype:
    dtype = getattr(torch, name, None)
    if not isinstance(dtype, torch.dtype):
        raise ValueError(f'torch has no dtype {name!r}. Give a name such as "float32".')
    return dtype


def result_dim(given: Dim | None, computed: Dim) -> Dim:
    """The `out_dim` that a caller gave, which gets the computed sizes if it has none."""
    if given is None:
        return computed
    if given.dimension is None and given.dyn_size is None:
        given.copy_from(computed)
    return given


def raw_over(value: Any, dims: Sequence[Dim]) -> Any:
    """A number as it is, and a `Tensor` as a raw tensor that broadcasts to `dims`."""
    if not isinstance(value, Tensor):
        return value
    return align(value.raw, value.dims, dims) if value.dims else value.raw


def common_dims(operands: Sequence[Any], *, broadcast: bool) -> tuple[Dim, ...]:
    """The dimensions of all tensors among `operands`, in the order of the first that has the most."""
    tensors = [operand for operand in operands if isinstance(operand, Tensor)]
    widest = max(tensors, key=lambda tensor: len(tensor.dims))
    dims = widest.dims
    for dim in (dim for tensor in tensors if tensor.dims is not dims for dim in tensor.dims):
        if dim not in dims:
            if not broadcast:
                raise ValueError(
                    f"None of {tensors} has the dimensions of all others. "
                    "If each is to be broadcast, pass allow_broadcast_all_sources=True."
                )
            axis = default_axis(dims, widest.feature_dim, dim)
            dims = (*dims[:axis], dim, *dims[axis:])
    return dims
