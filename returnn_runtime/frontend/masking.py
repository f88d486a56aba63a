"""Telling the values of a tensor from its padding."""

import torch

from returnn_runtime.tensor import Tensor


def value_mask(tensor: Tensor) -> torch.Tensor | None:
    """True where `tensor` holds a value, in a shape that broadcasts to it. None if it cannot hold padding."""
    raw, mask = tensor.raw_tensor, None
    for axis, dim in enumerate(tensor.dims):
        if dim.need_masking():
            sizes = torch.as_tensor(dim.get_size_tensor().copy_compatible_to_dims_raw(tensor.dims))
            sizes = sizes.to(raw.device, non_blocking=raw.is_cuda)  # a blocking copy would wait for all earlier work
            positions = torch.arange(raw.shape[axis], device=raw.device).view(-1, *[1] * (raw.ndim - axis - 1))
            mask = positions < sizes if mask is None else mask & (positions < sizes)
    return mask


def sum_values(tensor: Tensor) -> torch.Tensor:
    return _sum(tensor.raw_tensor, value_mask(tensor))


def sum_and_count(tensor: Tensor) -> tuple[torch.Tensor, torch.Tensor | int]:
    raw, mask = tensor.raw_tensor, value_mask(tensor)
    return _sum(raw, mask), raw.numel() if mask is None else mask.expand(raw.shape).sum()


def _sum(raw: torch.Tensor, mask: torch.Tensor | None) -> torch.Tensor:
    # Not a product with the mask, which would let a NaN in the padding through.
    values = raw if mask is None else torch.where(mask, raw, 0)
    return values.sum() if values.ndim else values
