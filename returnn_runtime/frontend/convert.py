"""From torch tensors, arrays and numbers to `Tensor`, and from one dtype to another."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from returnn_runtime.frontend.arguments import torch_dtype
from returnn_runtime.frontend.devices import copy_to_device
from returnn_runtime.lazy import np, torch
from returnn_runtime.tensor import Dim, Tensor
from returnn_runtime.tensor.defaults import defaults
from returnn_runtime.tensor.raw import dtype_name, is_torch

__all__ = ["cast", "convert_to_tensor", "copy"]


def convert_to_tensor(
    value: Any,
    *,
    dims: Sequence[Dim] | None = None,
    dtype: str | None = None,
    sparse_dim: Dim | None = None,
    feature_dim: Dim | None = None,
    shape: Sequence[Dim] | None = None,
    device: Any = None,
    keep_scalar_on_cpu: bool = False,
    name: str | None = None,
) -> Tensor:
    """`value` as a `Tensor` that holds a torch tensor. Without `dims`, each axis gets a new static dimension."""
    if isinstance(value, Tensor):
        value = copy_to_device(value, device) if device else value
        return cast(value, dtype) if dtype else value
    if is_torch(value):
        raw = value.to(device=device, dtype=torch_dtype(dtype) if dtype else None) if dtype or device else value
    elif isinstance(value, int | float | complex) and not hasattr(value, "dtype"):
        device = "cpu" if keep_scalar_on_cpu else device or defaults.device
        raw = torch.full((), value, dtype=torch_dtype(dtype or default_dtype_of(value)), device=device)
    elif dtype_name(raw := np.array(value, order="C")) != "string":
        raw = torch.from_numpy(raw).to(device=device or defaults.device, dtype=torch_dtype(dtype) if dtype else None)
    name = name or "const"
    dims = shape if dims is None else dims
    if dims is None:
        dims = [Dim(size, name=f"{name}_dim{axis}") for axis, size in enumerate(raw.shape)]
    return Tensor(name, dims, dtype_name(raw), sparse_dim=sparse_dim, feature_dim=feature_dim, raw_tensor=raw)


def default_dtype_of(value: Any) -> str:
    if isinstance(value, Tensor):
        return value.dtype
    if hasattr(value, "dtype"):
        return dtype_name(value)
    if isinstance(value, int):
        return "bool" if isinstance(value, bool) else defaults.int_dtype
    return "complex64" if isinstance(value, complex) else defaults.float_dtype


def cast(tensor: Tensor, dtype: str) -> Tensor:
    """A sparse tensor stays sparse while its type can hold the classes."""
    if not isinstance(tensor, Tensor):
        return convert_to_tensor(tensor, dtype=dtype)
    if tensor.dtype == dtype:
        return tensor
    raw = tensor.raw
    result = tensor.holding(raw.to(torch_dtype(dtype)) if is_torch(raw) else raw.astype(dtype))
    if result.sparse_dim and "int" not in dtype and not (dtype == "bool" and result.dim == 2):
        result.sparse_dim = None
    return result


def copy(tensor: Tensor) -> Tensor:
    """A tensor with memory of its own."""
    return tensor.holding(tensor.raw.clone())
