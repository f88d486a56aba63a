"""Telling the values of a tensor from its padding."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from returnn_runtime.tensor.axes import align
from returnn_runtime.tensor.raw import is_torch, where
from returnn_runtime.tensor.sizes import memo_of

if TYPE_CHECKING:
    from returnn_runtime.tensor.dim import Dim
    from returnn_runtime.tensor.tensor import Tensor


def raw_mask(tensor: Tensor, dims: Sequence[Dim] | None = None) -> Any:
    """True where `tensor` holds a value along `dims` (or all), as a raw tensor that broadcasts to it.

    None if there can be no padding. The mask is cached for the batch, so do not change it in place.
    """
    own, raw, mask = tensor.dims, tensor.raw, None
    if dims is not None and (missing := [dim for dim in dims if dim.dimension is None and dim not in own]):
        raise ValueError(f"{tensor} has no dimension {missing[0]}.")
    for axis, dim in enumerate(own):
        if dim.dimension is None and (dims is None or dim in dims) and dim.need_masking():
            along = memo_of(dim).mask(own, axis, raw.shape[axis], raw.device if is_torch(raw) else None)
            mask = along if mask is None else mask & along
    return mask


def copy_masked(
    tensor: Tensor, mask_value: Any, *, dims: Sequence[Dim | int] | None = None, allow_int: Any = None
) -> Tensor:
    """A copy with `mask_value` in the padding. Dimensions whose sizes vary over axes that it lacks are left alone."""
    own = tensor.dims
    chosen = own if dims is None else [own[dim] if isinstance(dim, int) else dim for dim in dims]
    padded = [dim for dim in chosen if dim.need_masking() and all(over in own for over in memo_of(dim).sizes.dims)]
    if not padded:
        return tensor.copy()
    if hasattr(mask_value, "raw_tensor"):
        mask_value = align(mask_value.raw, mask_value.dims, own) if mask_value.dims else mask_value.raw
    return tensor.holding(where(raw_mask(tensor, padded), tensor.raw, mask_value))


def get_sequence_mask_broadcast(tensor: Tensor, axis: Dim | int | None = None) -> Any:
    dim = tensor.get_time_dim_tag() if axis is None else tensor.dims[axis] if isinstance(axis, int) else axis
    return dim.get_mask(dim_order=tensor.dims, device=_device(tensor)).copy_compatible_to_dims_raw(tensor.dims)


def get_sequence_mask_tensor(tensor: Tensor, axis: int) -> Tensor:
    return tensor.dims[axis].get_mask(dim_order=tensor.dims, device=_device(tensor))


def _device(tensor: Tensor) -> Any:
    return tensor.raw.device if is_torch(tensor.raw) else None
