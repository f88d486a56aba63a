"""Keeping only the values that a mask selects, and putting them back."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

from returnn_runtime.frontend.arguments import Dims, as_dims, result_dim
from returnn_runtime.frontend.constants import constant
from returnn_runtime.frontend.dims import replace_dim_v2
from returnn_runtime.frontend.indexing import gather, where
from returnn_runtime.frontend.shapes import expand_dims, merge_dims, split_dims
from returnn_runtime.lazy import torch
from returnn_runtime.tensor import Dim, Tensor, wrap
from returnn_runtime.tensor.axes import align, axis_of
from returnn_runtime.tensor.raw import to_device

__all__ = ["masked_scatter", "masked_select", "pack_padded", "pad_packed", "sequence_mask"]


def sequence_mask(dims: Dims, *, device: Any = None, like: Tensor | None = None) -> Tensor:
    """True wherever none of `dims` is padding."""
    dims, device = as_dims(dims), device or (None if like is None else like.device)
    masks = [dim.get_mask(dim_order=dims, device=device) for dim in dims if dim.need_masking()]
    if not masks:
        return constant(True, dims=(), device=device)
    return functools.reduce(operator.and_, masks)


def pack_padded(
    source: Tensor, *, dims: Sequence[Dim], enforce_sorted: bool = False, out_dim: Dim | None = None
) -> tuple[Tensor, Dim]:
    """One axis for `dims`, without their padding."""
    return masked_select(source, mask=_full_mask(dims), dims=dims, out_dim=out_dim)


def pad_packed(source: Tensor, *, in_dim: Dim, dims: Sequence[Dim]) -> Tensor:
    """The reverse of `pack_padded`."""
    return masked_scatter(source, mask=_full_mask(dims), in_dim=in_dim, dims=dims)


def _full_mask(dims: Sequence[Dim]) -> Tensor:
    mask = sequence_mask(dims, device="cpu")  # where counting its values does not wait for the GPU
    return expand_dims(mask, [dim for dim in dims if dim not in mask.dims])


def masked_select(
    tensor: Tensor, *, mask: Tensor, dims: Sequence[Dim], out_dim: Dim | None = None
) -> tuple[Tensor, Dim]:
    """The selected values of `dims` along one axis. Its sizes vary over any further dimensions of `mask`."""
    if _has_batch(mask, dims):
        return _select_per_sequence(tensor, mask, dims, out_dim)
    rest = [dim for dim in tensor.dims if dim not in dims]
    places = _places(mask, dims)
    raw = align(tensor.raw, tensor.dims, (*dims, *rest), unbroadcast=True).flatten(0, len(dims) - 1)
    count = wrap(torch.as_tensor(places.shape[0], device="cpu"), ())
    out_dim = result_dim(out_dim, Dim(count, name="selected"))
    return tensor.holding_as(raw.index_select(0, to_device(places, raw.device)), (out_dim, *rest)), out_dim


def _has_batch(mask: Tensor, dims: Sequence[Dim]) -> bool:
    if mask.dtype != "bool" or not dims or any(dim not in mask.dims for dim in dims):
        raise ValueError(f"The mask must be of bools and have the dimensions {list(dims)}, but is {mask}.")
    return len(mask.dims) > len(dims)


def _places(mask: Tensor, dims: Sequence[Dim]) -> Any:
    return align(mask.raw, mask.dims, dims).flatten().nonzero().squeeze(1)


def _flat_mask(mask: Tensor, dims: Sequence[Dim], device: Any) -> tuple[Tensor, Dim]:
    return merge_dims(mask.holding(mask.raw.to(device)).copy_masked(False), dims=dims)


def _select_per_sequence(tensor: Tensor, mask: Tensor, dims: Sequence[Dim], out_dim: Dim | None) -> tuple[Tensor, Dim]:
    mask, flat_dim = _flat_mask(mask, dims, tensor.device)
    tensor = expand_dims(tensor, [dim for dim in dims if dim not in tensor.dims])
    tensor, _ = merge_dims(tensor, dims=dims, out_dim=flat_dim)
    batch = tuple(mask.remaining_dims(flat_dim))
    chosen = align(mask.raw, mask.dims, (*batch, flat_dim))
    out_dim = result_dim(out_dim, Dim(wrap(chosen.sum(-1, dtype=torch.int32).cpu(), batch), name="selected"))
    # Each selected frame writes its place into its slot, and all others into a spare one.
    slots = torch.where(chosen, chosen.cumsum(-1) - 1, out_dim.extent)
    places = torch.arange(chosen.shape[-1], device=chosen.device).expand_as(slots)
    sources = slots.new_zeros(*slots.shape[:-1], out_dim.extent + 1).scatter(-1, slots, places)[..., :-1]
    return compacted(tensor, flat_dim, wrap(sources, (*batch, out_dim)), out_dim), out_dim


def compacted(tensor: Tensor, axis: Dim, sources: Tensor, out_dim: Dim) -> Tensor:
    """The frames at `sources`: batch first, then `out_dim`, and with zeros for padding."""
    frames, first = gather(tensor, indices=sources, axis=axis), (*sources.remaining_dims(out_dim), out_dim)
    dims = (*first, *frames.remaining_dims(first))
    return wrap(align(frames.raw, frames.dims, dims), dims, tensor.sparse_dim).copy_masked(0, dims=[out_dim])


def masked_scatter(
    source: Tensor, backup: Tensor | None = None, *, mask: Tensor, dims: Sequence[Dim], in_dim: Dim
) -> Tensor:
    """The reverse of `masked_select`. Where the mask is off, the result has `backup`, or zeros."""
    if _has_batch(mask, dims):
        return _scatter_per_sequence(source, backup, mask, dims, in_dim)
    rest = tuple(dim for dim in source.remaining_dims(in_dim) if dim not in dims)
    raw, out_dims = align(source.raw, source.dims, (in_dim, *rest)), (*dims, *rest)
    shape = (*align(mask.raw, mask.dims, dims).shape, *raw.shape[1:])
    base = raw.new_zeros(shape) if backup is None else align(backup.raw, backup.dims, out_dims).expand(shape)
    places = to_device(_places(mask.copy_masked(False), dims), raw.device)
    filled = base.flatten(0, len(dims) - 1).index_copy(0, places, raw[: places.shape[0]].to(base.dtype))
    return source.holding_as(filled.reshape(shape), out_dims)


def _scatter_per_sequence(
    source: Tensor, backup: Tensor | None, mask: Tensor, dims: Sequence[Dim], in_dim: Dim
) -> Tensor:
    flat, flat_dim = _flat_mask(mask, dims, source.device)
    slots = flat.holding(torch.where(flat.raw, flat.raw.cumsum(axis_of(flat.dims, flat_dim)) - 1, 0))
    slots, chosen = (split_dims(tensor, axis=flat_dim, dims=dims) for tensor in (slots, flat))
    if source.raw.shape[axis_of(source.dims, in_dim)] == 0:  # nothing is selected, but slot 0 is still looked up
        source, in_dim = replace_dim_v2(source, in_dim=in_dim, out_dim=(one := Dim(1))), one
    return where(chosen, gather(source, indices=slots, axis=in_dim), 0 if backup is None else backup)
