"""The device of a tensor, and of those yet to be made."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from returnn_runtime.tensor import Tensor
from returnn_runtime.tensor.defaults import defaults
from returnn_runtime.tensor.raw import is_torch

__all__ = [
    "copy_to_device",
    "get_default_device",
    "get_default_dim_size_device",
    "set_default_device",
    "set_default_device_ctx",
]


def copy_to_device(x: Tensor, device: Any = None) -> Tensor:
    """`x` on `device`, or else on the default device."""
    device = device or defaults.device
    if not device or not isinstance(x, Tensor) or not is_torch(x.raw):
        return x
    moved = x.raw.to(device)
    return x if moved is x.raw else x.holding(moved)


def get_default_device() -> str | None:
    return defaults.device


def set_default_device(device: str | None) -> None:
    defaults.device = device


@contextmanager
def set_default_device_ctx(device: str | None) -> Iterator[None]:
    before, defaults.device = defaults.device, device
    try:
        yield
    finally:
        defaults.device = before


def get_default_dim_size_device() -> str:
    """Sizes stay on the CPU, where reading them does not wait for the GPU."""
    return "cpu"
