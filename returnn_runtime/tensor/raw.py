"""The few things that `Tensor` and `Dim` do to a raw tensor, for NumPy and torch alike."""

import functools
import sys
from collections.abc import Sequence
from typing import Any

from returnn_runtime.lazy import np, torch


def is_torch(raw: Any) -> bool:
    return hasattr(raw, "permute")


def library_of(raw: Any) -> Any:
    return torch if hasattr(raw, "permute") else np


def dtype_name(raw: Any) -> str:
    """The name of the dtype of a NumPy array or torch tensor, such as "float32" or "string"."""
    return _name_of(raw.dtype)


@functools.cache  # NumPy takes microseconds to print a dtype
def _name_of(dtype: Any) -> str:
    return "string" if getattr(dtype, "kind", "") in ("U", "O") else str(dtype).removeprefix("torch.")


def as_array(result: Any) -> Any:
    """NumPy hands back a scalar where an array has no axes."""
    return result if hasattr(result, "permute") else np.asarray(result)


def size_scalar(size: int) -> Any:
    """A size as a raw tensor: torch's if this process uses torch."""
    return torch.tensor(size, dtype=torch.int32, device="cpu") if "torch" in sys.modules else np.array(size, np.int32)


def permute(raw: Any, order: Sequence[int]) -> Any:
    return raw.permute(order) if hasattr(raw, "permute") else raw.transpose(order)


def expand(raw: Any, shape: Sequence[Any]) -> Any:
    return raw.expand(shape) if hasattr(raw, "permute") else np.broadcast_to(raw, shape)


def to_device(raw: Any, device: Any) -> Any:
    """`raw` as a torch tensor on `device`, or as it is for None."""
    if device is None:
        return raw
    # A blocking copy to a GPU would wait for all earlier work.
    return torch.as_tensor(raw).to(device, non_blocking=str(device) != "cpu")


def positions(length: Any, like: Any) -> Any:
    """0 to `length` - 1, in the library and on the device of `like`."""
    return torch.arange(length, device=like.device) if is_torch(like) else np.arange(length)


def floor_divide(a: Any, b: Any) -> Any:
    """`a // b`, which a trace would export as a division that rounds towards zero."""
    return torch.div(a, b, rounding_mode="floor") if is_torch(a) or is_torch(b) else a // b


def where(mask: Any, raw: Any, value: Any) -> Any:
    """`raw` where `mask` holds and else `value`, which as a number takes the type of `raw`."""
    if isinstance(value, int | float):
        dtype = dtype_name(raw)
        if dtype == "bool":  # a trace cannot hold torch.where with a bool
            return raw | ~mask if value else raw & mask
        value = int(value) if "int" in dtype else float(value)
    return library_of(raw).where(mask, raw, value)


def is_tracing() -> bool:
    return bool(torch.jit.is_tracing())  # type: ignore[attr-defined, no-untyped-call]


def largest(sizes: Any) -> Any:
    """The maximum as a raw scalar, which is 0 for a batch without sequences."""
    if not sizes.ndim:
        return sizes
    if not is_torch(sizes):
        return np.asarray(sizes.max(initial=0))
    return sizes.new_zeros(()) if 0 in sizes.size() and not is_tracing() else sizes.max()


def as_extent(size: Any) -> Any:
    """A raw scalar as the length of an axis. While a graph is traced it stays a variable of that graph."""
    return size.long() if is_torch(size) and is_tracing() else size.item()
