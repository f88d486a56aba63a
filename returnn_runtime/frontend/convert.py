"""From torch tensors, arrays and numbers to `Tensor`."""

from collections.abc import Sequence
from typing import Any

import torch

from returnn_runtime.tensor import Dim, Tensor
from returnn_runtime.tensor.tensor import dtype_name


def convert_to_tensor(
    value: Any,
    *,
    dims: Sequence[Dim] | None = None,
    dtype: str | None = None,
    sparse_dim: Dim | None = None,
    feature_dim: Dim | None = None,
    device: str | None = None,
    name: str | None = None,
) -> Tensor:
    """`value` as a `Tensor` that holds a torch tensor. Without `dims`, each axis gets a new static dimension."""
    if isinstance(value, Tensor):
        if dtype is None and device is None:
            return value
        dims, sparse_dim, feature_dim, name = value.dims, value.sparse_dim, value.feature_dim, value.name
        value = value.raw_tensor
    if dtype is None and type(value) is int:
        dtype = "int32"
    raw = torch.as_tensor(value, dtype=getattr(torch, dtype) if dtype else None, device=device)
    name = name or "const"
    if dims is None:
        dims = [Dim(size, name=f"{name}_dim{axis}") for axis, size in enumerate(raw.shape)]
    return Tensor(name, dims, dtype_name(raw), sparse_dim=sparse_dim, feature_dim=feature_dim, raw_tensor=raw)


def select_backend_torch() -> None:
    """torch is the only backend, and is always selected."""
