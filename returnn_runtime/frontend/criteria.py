"""Cross entropy and edit distance."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from returnn_runtime.frontend.activations import log
from returnn_runtime.frontend.arguments import torch_dtype
from returnn_runtime.frontend.indexing import gather
from returnn_runtime.frontend.products import matmul
from returnn_runtime.lazy import F, torch
from returnn_runtime.tensor import Dim, Tensor, wrap
from returnn_runtime.tensor.axes import align, joined

__all__ = ["cross_entropy", "edit_distance"]


def cross_entropy(*, estimated: Tensor, target: Tensor, axis: Dim, estimated_type: str) -> Tensor:
    """`target` is sparse or a distribution, and `estimated` holds "logits", "probs" or "log-probs"."""
    if estimated_type == "logits":
        dims = tuple(target.dims if target.sparse else target.remaining_dims(axis))
        logits = align(estimated.raw, estimated.dims, (*dims, axis))
        wanted = target.raw.long().flatten() if target.sparse else as_rows(target, dims, axis)
        losses = F.cross_entropy(logits.reshape(-1, axis.extent), wanted, reduction="none")
        return wrap(losses.reshape(logits.shape[:-1]), dims)
    if estimated_type not in ("probs", "log-probs"):
        raise ValueError(f'estimated_type is "logits", "probs" or "log-probs", not {estimated_type!r}.')
    log_probs = log(estimated) if estimated_type == "probs" else estimated
    return -(gather(log_probs, indices=target, axis=axis) if target.sparse else matmul(target, log_probs, reduce=axis))


def as_rows(tensor: Tensor, batch: Sequence[Dim], *own: Dim) -> Any:
    """The raw tensor with one axis for all of `batch`, followed by `own`."""
    raw = align(tensor.raw, tensor.dims, (*batch, *own), unbroadcast=True)
    return raw.flatten(0, len(batch) - 1) if batch else raw.unsqueeze(0)


def edit_distance(a: Tensor, a_spatial_dim: Dim, b: Tensor, b_spatial_dim: Dim, *, dtype: str = "int32") -> Tensor:
    """The Levenshtein distance of each pair of sequences."""
    batch = joined(tuple(a.remaining_dims(a_spatial_dim)), b.remaining_dims(b_spatial_dim))
    first, second = as_rows(a, batch, a_spatial_dim), as_rows(b, batch, b_spatial_dim)
    lengths_a, lengths_b = (
        as_rows(dim.get_size_tensor(device=a.device), batch).unsqueeze(1) for dim in (a_spatial_dim, b_spatial_dim)
    )
    columns = torch.arange(second.shape[1] + 1, device=first.device)
    row = columns.expand(len(first), -1)
    for done in range(first.shape[1]):
        changed = row[:, :-1] + (first[:, done, None] != second)
        best = torch.cat([row[:, :1] + 1, torch.minimum(row[:, 1:] + 1, changed)], 1)
        # Insertions chain along the row, which a running minimum resolves at once.
        row = torch.where(done < lengths_a, (best - columns).cummin(1).values + columns, row)
    distances = row.gather(1, lengths_b.long()).reshape([dim.extent for dim in batch])
    return wrap(distances.to(torch_dtype(dtype)), batch)
