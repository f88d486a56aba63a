"""Asking for gradients, and changing them on their way back."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from returnn_runtime.frontend.arguments import raw_over
from returnn_runtime.lazy import torch
from returnn_runtime.tensor import Dim, Tensor
from returnn_runtime.tensor.axes import axis_of

__all__ = [
    "gradient",
    "gradient_checkpoint_scope",
    "scaled_gradient",
    "scaled_gradient_ext",
    "set_requires_gradient",
    "stop_gradient",
    "stop_gradient_scope",
]


def set_requires_gradient(source: Tensor) -> None:
    source.raw.requires_grad_()


def gradient(y: Tensor, x: Tensor) -> Tensor:
    return x.holding(torch.autograd.grad(y.raw, x.raw, create_graph=True)[0])


def stop_gradient(source: Tensor) -> Tensor:
    return source.holding(source.raw.detach())


def stop_gradient_scope() -> AbstractContextManager[Any]:
    return torch.no_grad()


def gradient_checkpoint_scope() -> AbstractContextManager[Any]:
    """RETURNN computes what is made in this scope again for the backward pass. Here it is kept in memory."""
    return nullcontext()


def scaled_gradient(source: Tensor, scale: float | Tensor) -> Tensor:
    if not isinstance(scale, Tensor) and scale == 0:
        return stop_gradient(source)
    return scaled_gradient_ext(source, scale=scale)


def scaled_gradient_ext(
    source: Tensor,
    *,
    scale: float | Tensor,
    shift: float | Tensor | None = None,
    scale_shift_by_sum_over_axis: Dim | None = None,
) -> Tensor:
    """`source`, whose gradient is scaled and then shifted. The shift may be relative to the gradient's L1 norm."""
    factor, offset = raw_over(scale, source.dims), raw_over(shift, source.dims)
    axis = None if scale_shift_by_sum_over_axis is None else axis_of(source.dims, scale_shift_by_sum_over_axis)

    def change(grad: torch.Tensor) -> torch.Tensor:
        changed: torch.Tensor = grad * factor
        if offset is not None:
            changed = changed + (offset if axis is None else offset * grad.abs().sum(axis, keepdim=True))
        return changed.to(grad.dtype)

    return _with_backward(source, change)


def _with_backward(source: Tensor, change: Callable[[torch.Tensor], torch.Tensor]) -> Tensor:
    view = source.raw.view_as(source.raw)
    if view.requires_grad and torch.is_grad_enabled():
        view.register_hook(lambda grad: None if grad is None else change(grad))
    return source.holding(view)
