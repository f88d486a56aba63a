"""Reducing axes to one value, or to the best few. Padding is left out unless `use_mask` is off."""

from __future__ import annotations

import math
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from returnn_runtime.frontend.arguments import Dims, as_dims
from returnn_runtime.frontend.dims import num_elements_of_shape, with_axis
from returnn_runtime.frontend.shapes import split_dims
from returnn_runtime.lazy import torch
from returnn_runtime.tensor import Dim, Tensor, wrap
from returnn_runtime.tensor.axes import axis_of
from returnn_runtime.tensor.padding import raw_mask
from returnn_runtime.tensor.raw import is_torch, where

__all__ = [
    "reduce",
    "reduce_all",
    "reduce_any",
    "reduce_argmax",
    "reduce_argmin",
    "reduce_logmeanexp",
    "reduce_logsumexp",
    "reduce_max",
    "reduce_mean",
    "reduce_min",
    "reduce_out",
    "reduce_sum",
    "top_k",
]

_MODES = ("sum", "mean", "max", "min", "logsumexp", "any", "all", "argmax", "argmin")


def reduce(source: Tensor, *, mode: str, axis: Dims, use_mask: bool = True, distributed: bool = False) -> Tensor:
    """With `distributed`, a sum, maximum or minimum also runs over all ranks."""
    if mode not in _MODES:
        raise ValueError(f"Unknown mode {mode!r}. Choose from {list(_MODES)}.")
    if not is_torch(source.raw):
        reduced = reduce(source.holding(torch.tensor(source.raw)), mode=mode, axis=axis, use_mask=use_mask)
        return reduced.holding(reduced.raw.numpy())
    over, raw = as_dims(axis), source.raw
    axes = [axis_of(source.dims, dim) for dim in over]
    mask = raw_mask(source, over) if use_mask else None
    if mask is not None:
        raw = where(mask, raw, _neutral(mode, raw.dtype))
    raw = _reduced(raw, mode, axes) if axes else raw
    if mode == "mean" and mask is not None:
        raw = (raw / mask.float().mean(axes)).to(raw.dtype)
    if distributed and torch.distributed.is_initialized():
        operation = getattr(torch.distributed.ReduceOp, {"sum": "SUM", "max": "MAX", "min": "MIN"}[mode])
        raw = import_module("torch.distributed.nn").all_reduce(raw, operation)
    dims = tuple([dim for place, dim in enumerate(source.dims) if place not in axes])
    return wrap(raw, dims, over[0] if mode.startswith("arg") else source.sparse_dim)


def _neutral(mode: str, dtype: torch.dtype) -> Any:
    if mode in ("sum", "mean", "any", "all") or dtype == torch.bool:
        return mode in ("all", "min", "argmin")
    limits = torch.finfo(dtype) if dtype.is_floating_point else torch.iinfo(dtype)
    return limits.max if mode.endswith("min") else limits.min


def _reduced(raw: torch.Tensor, mode: str, axes: list[int]) -> Any:
    if mode in ("max", "min"):
        is_single = len(axes) == 1 and raw.ndim > 1  # then one of equal values gets the whole gradient
        return getattr(raw, mode)(axes[0]).values if is_single else getattr(raw, f"a{mode}")(axes)
    if mode.startswith("arg") and len(axes) > 1:
        raise ValueError(f"rf.reduce_{mode} takes one axis. For several, use rf.top_k.")
    return getattr(raw, mode)(axes if len(axes) > 1 else axes[0])


def reduce_sum(source: Tensor, *, axis: Dims, use_mask: bool = True, distributed: bool = False) -> Tensor:
    return reduce(source, mode="sum", axis=axis, use_mask=use_mask, distributed=distributed)


def reduce_mean(source: Tensor, *, axis: Dims, use_mask: bool = True) -> Tensor:
    return reduce(source, mode="mean", axis=axis, use_mask=use_mask)


def reduce_max(source: Tensor, *, axis: Dims, use_mask: bool = True) -> Tensor:
    return reduce(source, mode="max", axis=axis, use_mask=use_mask)


def reduce_min(source: Tensor, *, axis: Dims, use_mask: bool = True) -> Tensor:
    return reduce(source, mode="min", axis=axis, use_mask=use_mask)


def reduce_logsumexp(source: Tensor, *, axis: Dims, use_mask: bool = True) -> Tensor:
    return reduce(source, mode="logsumexp", axis=axis, use_mask=use_mask)


def reduce_any(source: Tensor, *, axis: Dims, use_mask: bool = True) -> Tensor:
    return reduce(source, mode="any", axis=axis, use_mask=use_mask)


def reduce_all(source: Tensor, *, axis: Dims, use_mask: bool = True) -> Tensor:
    return reduce(source, mode="all", axis=axis, use_mask=use_mask)


def reduce_argmax(source: Tensor, *, axis: Dims, use_mask: bool = True) -> Tensor:
    return reduce(source, mode="argmax", axis=axis, use_mask=use_mask)


def reduce_argmin(source: Tensor, *, axis: Dims, use_mask: bool = True) -> Tensor:
    return reduce(source, mode="argmin", axis=axis, use_mask=use_mask)


def reduce_logmeanexp(source: Tensor, *, axis: Dims, use_mask: bool = True) -> Tensor:
    total = reduce_logsumexp(source, axis=axis, use_mask=use_mask)
    count = num_elements_of_shape(axis, use_mask=use_mask, device=source.device)
    if isinstance(count, Tensor):
        return total - count.holding(count.raw.clamp_min(1).log().to(total.raw.dtype))
    return total - math.log(max(count, 1))


def reduce_out(source: Tensor, *, mode: str, num_pieces: int, out_dim: Dim | None = None) -> Tensor:
    """Reduce each run of `num_pieces` features to one, as maxout does."""
    if source.feature_dim is None:
        raise ValueError(f"rf.reduce_out needs a feature_dim, but {source} has none.")
    pieces, out_dim = Dim(num_pieces, name="pieces"), out_dim or source.feature_dim // num_pieces
    result = reduce(split_dims(source, axis=source.feature_dim, dims=(out_dim, pieces)), mode=mode, axis=pieces)
    result.feature_dim = out_dim
    return result


def top_k(
    source: Tensor,
    *,
    axis: Dim | Sequence[Dim],
    k: int | Tensor | None = None,
    k_dim: Dim | None = None,
    sorted: bool = True,
) -> tuple[Tensor, Any, Dim]:
    """The largest values along a new last axis, their indices (a list of them for a list of axes), and that axis."""
    if k is None and k_dim is None:
        raise ValueError("rf.top_k needs `k` or `k_dim`.")
    k_dim, over = k_dim or Dim(k, name="top-k"), as_dims(axis)
    rest = source.remaining_dims(over)
    source = source.copy_transpose([*rest, *over])
    raw, mask = source.raw, raw_mask(source, over)
    if mask is not None:
        raw = where(mask, raw, _neutral("max", raw.dtype))
    values, flat = raw.flatten(len(rest)).topk(k_dim.extent, sorted=sorted)
    dims = (*rest, k_dim)
    if isinstance(axis, Dim):
        return with_axis(source, len(rest), values, k_dim), wrap(flat, dims, axis), k_dim
    indices: list[Tensor] = []
    for dim, size in zip(reversed(over), reversed(raw.shape), strict=False):
        indices.insert(0, wrap(flat % size, dims, dim))
        flat = flat // size
    return source.holding_as(values, dims), indices, k_dim
