"""Dropout."""

from __future__ import annotations

from returnn_runtime.config import behavior
from returnn_runtime.frontend.arguments import Dims, as_dims, raw_over
from returnn_runtime.frontend.control import truth
from returnn_runtime.frontend.run_ctx import get_run_ctx
from returnn_runtime.lazy import torch
from returnn_runtime.tensor import Tensor
from returnn_runtime.tensor.axes import align, axis_of

__all__ = ["dropout", "dropout_broadcast_default"]


def dropout(
    source: Tensor, drop_prob: float | Tensor, *, axis: Dims | bool | None = None, on_forward: bool = False
) -> Tensor:
    """In training, or always with `on_forward`. With `axis`, one draw along it serves all other dimensions."""
    if not isinstance(drop_prob, Tensor):
        if drop_prob == 0:
            return source
        if not 0 < drop_prob < 1:
            raise ValueError(f"The probability of dropout must be at least 0 and below 1, but is {drop_prob}.")
    if axis is True:
        raise ValueError("The `axis` of rf.dropout is a Dim, several of them, or None for all.")
    if not (on_forward or truth(get_run_ctx().is_train_flag_enabled(func=dropout))):
        return source
    raw, keep = source.raw, 1.0 - raw_over(drop_prob, source.dims)
    if axis is None or axis is False:
        noise = torch.rand(raw.shape, dtype=raw.dtype, device=raw.device)
    else:
        dims = as_dims(axis)
        shape = [raw.shape[axis_of(source.dims, dim)] for dim in dims]
        noise = align(torch.rand(shape, dtype=raw.dtype, device=raw.device), dims, source.dims)
    return source.holding(raw * (noise + keep).floor_().mul_(1.0 / keep))


def dropout_broadcast_default() -> bool:
    """Whether modules draw their dropout along the features only. The config's `rf_dropout_broadcast` decides."""
    return behavior.config_switch("rf_dropout_broadcast") is not False
