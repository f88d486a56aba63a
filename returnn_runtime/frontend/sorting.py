"""Sorting along an axis, and the masks that sampling makes from the order."""

from __future__ import annotations

from returnn_runtime.frontend.arguments import raw_over
from returnn_runtime.frontend.dims import with_axis
from returnn_runtime.frontend.reductions import top_k
from returnn_runtime.frontend.scattering import scatter
from returnn_runtime.lazy import torch
from returnn_runtime.tensor import Dim, Tensor, wrap
from returnn_runtime.tensor.axes import align

__all__ = ["search_sorted", "sort", "top_k_mask", "top_p_mask"]


def sort(source: Tensor, *, axis: Dim, descending: bool = False, stable: bool = True) -> tuple[Tensor, Tensor, Dim]:
    """The sorted values along a new last axis, where each came from, and that axis."""
    source = _axis_last(source, axis)
    values, indices = source.raw.sort(dim=-1, descending=descending, stable=stable)
    out_dim = axis.copy(same_as_self=False, description=f"{axis.name}:sorted")
    result = with_axis(source, len(source.dims) - 1, values, out_dim)
    return result, wrap(indices, result.dims, axis), out_dim


def _axis_last(source: Tensor, axis: Dim) -> Tensor:
    if axis.need_masking():
        raise NotImplementedError(f"{source} cannot be sorted or searched along {axis}, which has padding.")
    return source.copy_transpose([*source.remaining_dims(axis), axis])


def search_sorted(
    sorted_seq: Tensor, values: Tensor, *, axis: Dim, side: str = "left", out_dtype: str = "int32"
) -> Tensor:
    """Where along `axis` each of `values` would be inserted."""
    sorted_seq = _axis_last(sorted_seq, axis)
    batch = sorted_seq.dims[:-1]
    dims = (*batch, *values.remaining_dims(batch))
    raw = align(values.raw, values.dims, dims)
    flat = raw.reshape(*raw.shape[: len(batch)], -1).contiguous()
    found = torch.searchsorted(sorted_seq.raw.contiguous(), flat, side=side, out_int32=out_dtype == "int32")
    return wrap(found.reshape(raw.shape), dims, axis)


def top_k_mask(values: Tensor, *, axis: Dim, k: int | Tensor) -> Tensor:
    _, indices, k_dim = top_k(values, axis=axis, k=k)
    chosen = wrap(torch.ones_like(indices.raw, dtype=torch.bool), indices.dims)
    return scatter(chosen, indices=indices, indices_dim=k_dim)


def top_p_mask(
    probs: Tensor, *, axis: Dim, p: float | Tensor, one_more: bool = True, min_tokens_to_keep: int = 1
) -> Tensor:
    """The likeliest classes that together have at most `p`, and with `one_more` the one that goes over it."""
    ranked, indices, ranks = sort(probs, axis=axis, descending=True)
    kept = (ranked.raw.cumsum(-1) <= raw_over(p, ranked.dims)).sum(-1, keepdim=True) + one_more
    chosen = torch.arange(ranks.extent, device=kept.device) < kept.clamp_min(min_tokens_to_keep)
    return scatter(wrap(chosen, indices.dims), indices=indices, indices_dim=ranks)
