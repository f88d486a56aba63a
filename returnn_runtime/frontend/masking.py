"""The sum of a tensor's values without its padding, and their number."""

from __future__ import annotations

from returnn_runtime.lazy import torch
from returnn_runtime.tensor import Tensor
from returnn_runtime.tensor.padding import raw_mask


def sum_values(tensor: Tensor) -> torch.Tensor:
    return _sum(tensor.raw, raw_mask(tensor))


def sum_and_count(tensor: Tensor) -> tuple[torch.Tensor, torch.Tensor | int]:
    raw, mask = tensor.raw, raw_mask(tensor)
    return _sum(raw, mask), raw.numel() if mask is None else mask.expand(raw.shape).sum()


def _sum(raw: torch.Tensor, mask: torch.Tensor | None) -> torch.Tensor:
    # Not a product with the mask, which would let a NaN in the padding through.
    values = raw if mask is None else torch.where(mask, raw, 0)
    return values.sum() if values.ndim else values
