"""Telling the values of a tensor from its padding."""

import torch

from returnn_runtime.tensor import Tensor


def value_mask(tensor: Tensor) -> torch.Tensor | None:
    """True where `tensor` holds a value, in a shape that broadcasts to it. None if it cannot hold padding."""
    raw, mask = tensor.raw_tensor, None
    for axis, dim in enumerate(tensor.dims):
        if dim.need_masking():
            sizes = torch.as_tensor(dim.get_size_tensor().copy_compatible_to_dims_raw(tensor.dims), device=raw.device)
            positions = torch.arange(raw.shape[axis], device=raw.device).view(-1, *[1] * (raw.ndim - axis - 1))
            mask = positions < sizes if mask is None else mask & (positions < sizes)
    return mask


def sum_values(tensor: Tensor) -> torch.Tensor:
    mask = value_mask(tensor)
    # Not a product with the mask, which would let a NaN in the padding through.
    raw: torch.Tensor = tensor.raw_tensor if mask is None else torch.where(mask, tensor.raw_tensor, 0)
    return raw.sum() if raw.ndim else raw


def count_values(tensor: Tensor) -> torch.Tensor:
    mask = value_mask(tensor)
    return torch.tensor(tensor.raw_tensor.numel()) if mask is None else mask.expand(tensor.raw_tensor.shape).sum()
