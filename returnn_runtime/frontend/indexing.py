"""Choosing values by index or by condition."""

from __future__ import annotations

from typing import Any

from returnn_runtime.frontend.arguments import Operand, common_dims, raw_over, torch_dtype
from returnn_runtime.frontend.arithmetic import clip_by_value
from returnn_runtime.frontend.convert import convert_to_tensor, default_dtype_of
from returnn_runtime.frontend.dims import last_frame_position_of_dim, range_over_dim
from returnn_runtime.lazy import torch
from returnn_runtime.tensor import Dim, Tensor, wrap
from returnn_runtime.tensor.axes import align, axis_of, replaced

__all__ = ["gather", "one_hot", "sparse_to_dense", "where"]


def gather(source: Tensor, *, indices: Tensor | int, axis: Dim | None = None, clip_to_valid: bool = False) -> Tensor:
    """The values at `indices` along `axis`, which defaults to their sparse dimension.

    Dimensions that both have are matched, and the others of `indices` take the place of `axis`.
    """
    axis = axis or getattr(indices, "sparse_dim", None)
    if axis is None:
        raise ValueError(f"rf.gather needs `axis`, as the indices {indices} have no sparse dimension.")
    place, raw = axis_of(source.dims, axis), source.raw
    if not isinstance(indices, Tensor):
        if not clip_to_valid or indices == 0:
            return source.holding_as(raw.select(place, indices), replaced(source.dims, place))
        indices = convert_to_tensor(indices, device=raw.device)
    if clip_to_valid:
        last = last_frame_position_of_dim(axis, device=indices.device)
        indices = clip_by_value(indices, 0, last, allow_broadcast_all_sources=True)
    index = indices.raw.to(raw.device, torch.int64)
    own = [dim for dim in indices.dims if dim == axis or dim not in source.dims]
    dims = replaced(source.dims, place, *own)
    if len(own) < len(indices.dims):
        return source.holding_as(_gather_matched(raw, place, align(index, indices.dims, dims), len(own)), dims)
    if place == 0 and raw.ndim == 2 and own:
        return source.holding_as(torch.embedding(raw, index), dims)
    return source.holding_as(raw[(slice(None),) * place + (index,)], dims)


def _gather_matched(raw: torch.Tensor, place: int, index: torch.Tensor, own: int) -> torch.Tensor:
    """`index` has `own` axes at `place`, and broadcasts to `raw` in all others."""
    flat = index.flatten(place, place + own - 1) if own else index.unsqueeze(place)
    before, after = raw.shape[:place], raw.shape[place + 1 :]
    found = raw.gather(place, flat.expand(*before, flat.shape[place], *after))
    return found if own == 1 else found.reshape((*before, *index.shape[place : place + own], *after))


def where(cond: Tensor | bool, true_: Operand, false_: Operand, *, allow_broadcast_all_sources: bool = False) -> Tensor:
    """The result has the type of the first of `true_` and `false_` that is a tensor."""
    cond = convert_to_tensor(cond)
    dims = common_dims([true_, false_, cond], broadcast=allow_broadcast_all_sources)
    tensors = [side for side in (true_, false_) if isinstance(side, Tensor)]
    if tensors:
        dtype = tensors[0].raw.dtype
    else:
        dtype = torch.promote_types(*(torch_dtype(default_dtype_of(side)) for side in (true_, false_)))
    device = next((side.raw.device for side in tensors if not side.raw.is_cpu), cond.raw.device)
    raw = torch.where(
        raw_over(cond, dims).to(device), *(_branch(side, dims, dtype, device) for side in (true_, false_))
    )
    sparse_dim = next((side.sparse_dim for side in tensors if side.sparse_dim and not dtype.is_floating_point), None)
    return wrap(raw, dims, sparse_dim, next((side.feature_dim for side in tensors if side.feature_dim), None))


def _branch(value: Any, dims: tuple[Dim, ...], dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    value = raw_over(value, dims)
    if isinstance(value, int | float):
        return torch.full((), value, dtype=dtype, device=device)
    return torch.as_tensor(value).to(device, dtype)


def sparse_to_dense(
    labels: Tensor | int, *, label_value: Operand, other_value: Operand, axis: Dim | None = None
) -> Tensor:
    """`label_value` at each label's place along `axis`, and `other_value` elsewhere."""
    labels = convert_to_tensor(labels)
    axis = axis or labels.sparse_dim
    if axis is None:
        raise ValueError(f"rf.sparse_to_dense needs `axis`, as {labels} has no sparse dimension.")
    classes = range_over_dim(axis, device=labels.device if labels.dims or labels.device != "cpu" else None)
    return where(labels == classes, label_value, other_value)


def one_hot(source: Tensor) -> Tensor:
    return sparse_to_dense(source, label_value=1.0, other_value=0.0)
