"""Tensors that hold one value everywhere."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from returnn_runtime.frontend.arguments import torch_dtype
from returnn_runtime.frontend.convert import default_dtype_of
from returnn_runtime.lazy import torch
from returnn_runtime.tensor import Dim, Tensor, wrap
from returnn_runtime.tensor.defaults import defaults

__all__ = ["constant", "fill", "full", "ones", "ones_like", "zeros", "zeros_like"]


def full(
    *,
    dims: Sequence[Dim],
    fill_value: Any,
    dtype: str | None = None,
    device: Any = None,
    sparse_dim: Dim | None = None,
    feature_dim: Dim | None = None,
    like: Tensor | None = None,
) -> Tensor:
    """`fill_value` is a number or a scalar tensor. `like` supplies the device."""
    shape = [dim.extent for dim in dims]
    options: dict[str, Any] = {
        "dtype": torch_dtype(dtype or default_dtype_of(fill_value)),
        "device": device or (defaults.device if like is None else like.device),
    }
    value = fill_value.raw if isinstance(fill_value, Tensor) else fill_value
    if not hasattr(value, "ndim"):
        raw = torch.full(shape, value, **options)
    elif value.ndim:
        raise ValueError(f"The value to fill with must be a scalar, but is {fill_value}. Use rf.convert_to_tensor.")
    else:
        raw = torch.as_tensor(value, **options).detach().expand(shape).clone()
    return wrap(raw, tuple(dims), sparse_dim, feature_dim, "full")


fill = full


def constant(fill_value: Any, *, dims: Sequence[Dim], **options: Any) -> Tensor:
    return full(dims=dims, fill_value=fill_value, **options)


def zeros(dims: Sequence[Dim], *, dtype: str | None = None, **options: Any) -> Tensor:
    return full(dims=dims, fill_value=0, dtype=dtype or defaults.float_dtype, **options)


def ones(dims: Sequence[Dim], *, dtype: str | None = None, **options: Any) -> Tensor:
    return full(dims=dims, fill_value=1, dtype=dtype or defaults.float_dtype, **options)


def zeros_like(other: Tensor) -> Tensor:
    return _filled_like(other, 0)


def ones_like(other: Tensor) -> Tensor:
    return _filled_like(other, 1)


def _filled_like(other: Tensor, value: int) -> Tensor:
    if other.raw is None:
        return other.holding(full(dims=other.dims, fill_value=value, dtype=other.dtype).raw)
    return other.holding(other.raw.new_full(other.raw.shape, value))
