"""Filling templates with random arrays, and turning those into torch tensors: the inputs of a quick test."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from returnn_runtime.lazy import np, torch
from returnn_runtime.tensor import Dim, Tensor, TensorDict, batch_dim
from returnn_runtime.tensor.raw import is_torch

Sizes = Mapping[Dim, int]


def tensor_dict_fill_random_numpy_(
    tensor_dict: TensorDict,
    *,
    rnd: Any = 42,
    dyn_dim_max_sizes: Sizes | None = None,
    dyn_dim_min_sizes: Sizes | None = None,
) -> None:
    """`rnd` is a seed or a `RandomState`. Some sequence gets each of the sizes that are given."""
    rnd = rnd if isinstance(rnd, np.random.RandomState) else np.random.RandomState(rnd)
    for tensor in tensor_dict.data.values():
        tensor_fill_random_numpy_(
            tensor, rnd=rnd, dyn_dim_max_sizes=dyn_dim_max_sizes, dyn_dim_min_sizes=dyn_dim_min_sizes
        )


def tensor_fill_random_numpy_(
    x: Tensor,
    *,
    min_val: int = 0,
    max_val: int | None = None,
    rnd: Any = None,
    dyn_dim_max_sizes: Sizes | None = None,
    dyn_dim_min_sizes: Sizes | None = None,
) -> bool:
    """Fill `x` and the sizes of its dimensions, unless they hold NumPy arrays. Returns whether `x` was filled."""
    rnd = rnd or np.random
    for dim in x.dims:
        _fill_sizes(dim, rnd, dyn_dim_max_sizes or {}, dyn_dim_min_sizes or {})
    if isinstance(x.raw, np.ndarray):
        return False
    shape = [dim.extent for dim in x.dims]
    if "int" in x.dtype:
        max_val = rnd.randint(5, 20) if max_val is None else max_val
        raw = rnd.randint(min_val, (x.sparse and x.dim) or max_val + 1, size=shape, dtype=x.dtype)
    elif x.dtype == "bool":
        raw = rnd.randint(0, 2, size=shape, dtype=bool)
    else:
        raw = rnd.normal(size=shape)
        raw = raw + 1j * rnd.normal(size=shape) if "complex" in x.dtype else raw
    x.raw_tensor = np.asarray(raw, x.dtype)
    return True


def _fill_sizes(dim: Dim, rnd: Any, largest: Sizes, smallest: Sizes) -> None:
    if dim.is_static():
        return
    if operands := [side for side in dim.get_same_base()._formula or () if isinstance(side, Dim)]:
        for operand in operands:
            _fill_sizes(operand, rnd, largest, smallest)
        return
    if (sizes := dim.dyn_size_ext) is None:
        dim.dyn_size_ext = sizes = Tensor(dim.name or "sizes", [] if dim.is_batch_dim() else [batch_dim], "int32")
    high = largest.get(dim)
    low = smallest.get(dim, 2 if high is None else min(2, high))
    if tensor_fill_random_numpy_(sizes, min_val=low, max_val=high, rnd=rnd, dyn_dim_max_sizes=largest) and high:
        count = sizes.raw.size
        sizes.raw.flat[longest := rnd.randint(count)] = high
        if dim in smallest and count > 1:
            other = rnd.randint(count - 1)
            sizes.raw.flat[other + (other >= longest)] = low


def tensor_dict_numpy_to_torch_(x: TensorDict) -> None:
    for tensor in x.data.values():
        tensor_numpy_to_torch_(tensor)


def tensor_numpy_to_torch_(x: Tensor) -> None:
    """In place, and with the sizes of its dimensions."""
    for sizes in _sizes_of(x):
        tensor_numpy_to_torch_(sizes)
    if isinstance(x.raw, np.ndarray) and x.dtype != "string":
        x.raw_tensor = torch.from_numpy(x.raw)


def tensor_dict_torch_to_numpy_(x: TensorDict) -> None:
    for tensor in x.data.values():
        tensor_torch_to_numpy_(tensor)


def tensor_torch_to_numpy_(x: Tensor) -> None:
    for sizes in _sizes_of(x):
        tensor_torch_to_numpy_(sizes)
    if is_torch(x.raw):
        x.raw_tensor = x.raw.numpy(force=True)


def _sizes_of(tensor: Tensor) -> list[Tensor]:
    return [sizes for dim in tensor.dims if (sizes := dim.dyn_size_ext) is not None]
