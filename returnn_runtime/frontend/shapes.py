"""Operations that add, drop, merge or split axes, and leave the values as they are."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

from returnn_runtime.frontend.dims import replace_dim, with_axis
from returnn_runtime.lazy import torch
from returnn_runtime.tensor import Dim, Tensor, wrap
from returnn_runtime.tensor.axes import align, axis_of, replaced
from returnn_runtime.tensor.raw import expand

__all__ = [
    "complex_as_real",
    "expand_dim",
    "expand_dims",
    "make_complex",
    "merge_dims",
    "real_as_complex",
    "reshape",
    "split",
    "split_dims",
    "squeeze",
    "stack",
    "unstack",
]


def merge_dims(source: Tensor, *, dims: Sequence[Dim], out_dim: Dim | None = None) -> tuple[Tensor, Dim]:
    """One axis for `dims`, where the first of them was. Padding that ends up inside it counts as values."""
    if not dims:
        out_dim = out_dim or Dim(1, name="merged")
        return expand_dim(source, out_dim), out_dim
    if len(dims) == 1:
        return (source, dims[0]) if out_dim in (None, dims[0]) else replace_dim(source, in_dim=dims[0], out_dim=out_dim)
    if out_dim is None:
        if any(dim.need_masking() for dim in dims[1:]):
            out_dim = Dim(math.prod(dim.get_dim_value_tensor() for dim in dims), name="merged")
        else:
            out_dim = functools.reduce(operator.mul, dims)
    raw, before, after = _gathered(source, dims)
    merged = source.holding_as(raw.flatten(len(before), len(before) + len(dims) - 1), (*before, out_dim, *after))
    if merged.feature_dim is None and source.feature_dim is not None:
        merged.feature_dim = out_dim
    _check_size(merged, len(before))
    return merged, out_dim


def _gathered(source: Tensor, dims: Sequence[Dim]) -> tuple[Any, tuple[Dim, ...], tuple[Dim, ...]]:
    """The raw tensor with `dims` side by side, and the dimensions before and after them."""
    own = source.dims
    axes = [axis_of(own, dim) for dim in dims]
    first = min(axes)
    rest = [axis for axis in range(first, len(own)) if axis not in axes]
    order = [*range(first), *axes, *rest]
    raw = source.raw if order == sorted(order) else source.raw.permute(order)
    return raw, own[:first], tuple([own[axis] for axis in rest])


def _check_size(result: Tensor, axis: int) -> None:
    if result.dims[axis].dimension not in (None, result.raw.shape[axis]):
        raise ValueError(f"{result.dims[axis]} does not fit an axis of size {result.raw.shape[axis]}.")


def split_dims(
    source: Tensor, *, axis: Dim, dims: Sequence[Dim], pad_to_multiples: bool | None = None, pad_value: Any = None
) -> Tensor:
    """The reverse of `merge_dims`."""
    if pad_to_multiples:
        raise NotImplementedError("rf.split_dims does not pad. Use rf.pad first, or rf.window with a stride.")
    place, shape = axis_of(source.dims, axis), source.raw.shape
    sizes = [dim.dimension for dim in dims]
    is_implied = sizes.count(None) == 1 and source.raw.numel() != 0
    sizes = [-1 if size is None else size for size in sizes] if is_implied else [dim.extent for dim in dims]
    raw = source.raw.reshape(*shape[:place], *sizes, *shape[place + 1 :])
    return source.holding_as(raw, replaced(source.dims, place, *dims))


def reshape(source: Tensor, in_dims: Sequence[Dim], out_dims: Sequence[Dim]) -> Tensor:
    raw, before, after = _gathered(source, in_dims)
    shape = (*raw.shape[: len(before)], *(dim.extent for dim in out_dims), *raw.shape[raw.ndim - len(after) :])
    return source.holding_as(raw.reshape(shape), (*before, *out_dims, *after))


def split(source: Tensor, *, axis: Dim, out_dims: Sequence[Dim]) -> tuple[Tensor, ...]:
    place = axis_of(source.dims, axis)
    pieces = source.raw.split_with_sizes([dim.extent for dim in out_dims], place)
    return tuple([with_axis(source, place, raw, dim) for raw, dim in zip(pieces, out_dims, strict=True)])


def expand_dim(source: Tensor, dim: Dim) -> Tensor:
    """A view that repeats `source` along `dim`."""
    if dim in source.dims:
        raise ValueError(f"{source} already has the dimension {dim}.")
    axis = axis_for_new(source, dim)
    shape = source.raw.shape
    raw = expand(source.raw[(slice(None),) * axis + (None,)], (*shape[:axis], dim.extent, *shape[axis:]))
    return source.holding_as(raw, (*source.dims[:axis], dim, *source.dims[axis:]))


def axis_for_new(source: Tensor, dim: Dim) -> int:
    """A static dimension goes before the features, a dynamic one after the last of its kind, and else last."""
    if dim.is_static():
        axis = source.feature_dim_axis
    else:
        axis = max((axis + 1 for axis, own in enumerate(source.dims) if own.is_dynamic()), default=None)
    return len(source.dims) if axis is None else axis


def expand_dims(source: Tensor, dims: Sequence[Dim]) -> Tensor:
    return functools.reduce(expand_dim, dims, source)


def squeeze(source: Tensor, axis: Dim) -> Tensor:
    if axis.dimension != 1:
        raise ValueError(f"Only a dimension of size 1 can be squeezed out of {source}, not {axis}.")
    place = axis_of(source.dims, axis)
    return source.holding_as(source.raw.squeeze(place), replaced(source.dims, place))


def stack(sources: Sequence[Tensor], *, out_dim: Dim | None = None) -> tuple[Tensor, Dim]:
    """`sources` along a new first axis."""
    if not sources:
        raise ValueError("rf.stack needs at least one tensor.")
    first, out_dim = sources[0], out_dim or Dim(len(sources), name="stack")
    raw = torch.stack([align(source.raw, source.dims, first.dims) for source in sources])
    stacked = wrap(raw, (out_dim, *first.dims), first.sparse_dim)
    _check_size(stacked, 0)
    return stacked, out_dim


def unstack(source: Tensor, *, axis: Dim) -> tuple[Tensor, ...]:
    place = axis_of(source.dims, axis)
    dims = replaced(source.dims, place)
    return tuple([source.holding_as(raw, dims) for raw in source.raw.unbind(place)])


def real_as_complex(x: Tensor, *, pair_dim: Dim) -> Tensor:
    dims = tuple(x.remaining_dims(pair_dim))
    return wrap(torch.complex(*x.raw.unbind(axis_of(x.dims, pair_dim))), dims)


def complex_as_real(x: Tensor, *, out_dim: Dim | None = None) -> tuple[Tensor, Dim]:
    out_dim = out_dim or Dim(2, name="real_imag")
    return wrap(torch.view_as_real(x.raw), (*x.dims, out_dim)), out_dim


def make_complex(real: Tensor, imag: Tensor) -> Tensor:
    return real.holding(torch.complex(real.raw, align(imag.raw, imag.dims, real.dims)))
