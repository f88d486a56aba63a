"""Collecting values at the places that indices name: the reverse of `gather`."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from returnn_runtime.config import behavior
from returnn_runtime.frontend.arguments import Dims, as_dims
from returnn_runtime.frontend.constants import ones_like
from returnn_runtime.frontend.dims import masks_by_default, range_over_dim
from returnn_runtime.frontend.indexing import gather, where
from returnn_runtime.lazy import torch
from returnn_runtime.tensor import Dim, Tensor, wrap
from returnn_runtime.tensor.axes import align
from returnn_runtime.tensor.padding import raw_mask

__all__ = ["scatter", "scatter_argmax", "scatter_count", "scatter_logmeanexp", "scatter_logsumexp", "scatter_mean"]

_REDUCTIONS = {"sum": "sum", "max": "amax", "min": "amin"}


def scatter(
    source: Tensor,
    *,
    indices: Tensor,
    indices_dim: Dims,
    mode: str = "sum",
    fill_value: Any = None,
    out_dim: Dims | None = None,
    use_mask: bool | None = None,
) -> Tensor:
    """Reduce by `mode` the values along `indices_dim` that share an index. Places without any get `fill_value`."""
    places: dict[str, Any] = {"indices": indices, "indices_dim": indices_dim, "out_dim": out_dim}
    if mode == "argmax":
        return scatter_argmax(source, invalid_idx=fill_value, **places)
    if mode in _COMPOSED:
        return _COMPOSED[mode](source, fill_value=fill_value, **places)
    if mode not in _REDUCTIONS:
        raise ValueError(f"Unknown mode {mode!r}. Choose from {[*_REDUCTIONS, *_COMPOSED, 'argmax']}.")
    over, out_dims = as_dims(indices_dim), _out_dims(indices, out_dim)
    fill_value = _neutral(mode, source.raw.dtype) if fill_value is None else fill_value
    if use_mask is None:
        use_mask = masks_by_default("scatter")
    drops_padding = use_mask and behavior.is_on("scatter_fixed_masking")
    if use_mask and not drops_padding:
        source = source.copy_masked(fill_value, dims=over)
    result = _scatter(source, indices, over, out_dims, mode, fill_value, drops_padding)
    return result.copy_masked(0, dims=out_dims) if use_mask and mode != "sum" else result


def _out_dims(indices: Tensor, out_dim: Dims | None) -> tuple[Dim, ...]:
    if (out_dim := out_dim or indices.sparse_dim) is None:
        raise ValueError(f"rf.scatter needs `out_dim`, as the indices {indices} have no sparse dimension.")
    return as_dims(out_dim)


def _neutral(mode: str, dtype: torch.dtype) -> Any:
    if mode == "sum":
        return 0
    low, high = (-math.inf, math.inf) if dtype.is_floating_point else (torch.iinfo(dtype).min, torch.iinfo(dtype).max)
    return low if mode == "max" else high


def _scatter(
    source: Tensor,
    indices: Tensor,
    over: tuple[Dim, ...],
    out_dims: tuple[Dim, ...],
    mode: str,
    fill_value: Any,
    drops_padding: bool,
) -> Tensor:
    batch = indices.remaining_dims(over)
    features = [dim for dim in source.dims if dim not in indices.dims]
    dims, axis = (*batch, *over, *features), len(batch)
    values = wrap(align(source.raw, source.dims, dims, unbroadcast=True), dims)
    index = align(indices.raw, indices.dims, dims).to(values.raw.device, torch.int64)
    extents = [dim.extent for dim in out_dims]
    size = math.prod(extents)
    mask = raw_mask(values, over) if drops_padding else None
    if mask is not None:
        index = torch.where(mask, index, size)  # a spare place
    index, raw = (part.flatten(axis, axis + len(over) - 1) for part in (index.expand_as(values.raw), values.raw))
    before, after = raw.shape[:axis], raw.shape[axis + 1 :]
    fill_value = fill_value.raw if isinstance(fill_value, Tensor) else fill_value
    out = raw.new_full((*before, size + (mask is not None), *after), fill_value)
    if mode == "sum" and fill_value == 0:
        out = out.scatter_add(axis, index, raw)
    else:
        out = out.scatter_reduce(axis, index, raw, _REDUCTIONS[mode], include_self=False)
    out = out.narrow(axis, 0, size).reshape((*before, *extents, *after))
    return wrap(out, (*batch, *out_dims, *features), source.sparse_dim)


def scatter_count(*, indices: Tensor, indices_dim: Dims, out_dim: Dims | None = None, fill_value: Any = None) -> Tensor:
    ones = wrap(ones_like(indices).raw.int(), indices.dims)
    return scatter(ones, indices=indices, indices_dim=indices_dim, out_dim=out_dim, fill_value=fill_value)


def scatter_mean(source: Tensor, *, fill_value: Any = None, **places: Any) -> Tensor:
    return scatter(source, fill_value=fill_value, **places) / scatter_count(fill_value=1, **places)


def scatter_logsumexp(
    source: Tensor, *, indices: Tensor, indices_dim: Dims, fill_value: Any = None, out_dim: Dim | None = None
) -> Tensor:
    if fill_value is not None:
        raise NotImplementedError("rf.scatter_logsumexp gives -inf where nothing lands. Replace that with rf.where.")
    over, out_dims = as_dims(indices_dim), _out_dims(indices, out_dim)
    source, indices = source.copy_masked(-math.inf), indices.copy_masked(0)
    peaks = _scatter(source.holding(source.raw.detach()), indices, over, out_dims, "max", -math.inf, True)
    is_empty = peaks.raw.isneginf()
    shifted = source - gather(peaks.holding(peaks.raw.masked_fill(is_empty, 0)), indices=indices, axis=out_dims[0])
    sums = _scatter(shifted.holding(shifted.raw.exp()), indices, over, out_dims, "sum", 0, True)
    return peaks.holding(sums.raw.masked_fill(is_empty, 1).log() + peaks.raw)


def scatter_logmeanexp(source: Tensor, *, fill_value: Any = None, **places: Any) -> Tensor:
    counts = scatter_count(fill_value=1, **places)
    return scatter_logsumexp(source, fill_value=fill_value, **places) - counts.holding(counts.raw.log())


def scatter_argmax(
    source: Tensor, *, indices: Tensor, indices_dim: Dims, invalid_idx: int | None = -1, out_dim: Dim | None = None
) -> Tensor:
    """For each index, the first place along `indices_dim` that has its largest value."""
    over, out_dims = as_dims(indices_dim), _out_dims(indices, out_dim)
    indices, none = indices.copy_masked(0), torch.iinfo(indices.raw.dtype).max
    peaks = _scatter(source, indices, over, out_dims, "max", _neutral("max", source.raw.dtype), True)
    is_peak = source == gather(peaks, indices=indices, axis=out_dims[0])
    places = where(is_peak, range_over_dim(over[0], dtype=indices.dtype, device=source.device), none)
    first = _scatter(places, indices, over, out_dims, "min", none, True)
    return where(first == none, -1 if invalid_idx is None else invalid_idx, first)


_COMPOSED: dict[str, Callable[..., Tensor]] = {
    "mean": scatter_mean,
    "logsumexp": scatter_logsumexp,
    "logmeanexp": scatter_logmeanexp,
}
