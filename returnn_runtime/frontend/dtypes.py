"""The types of the tensors that are made without naming one."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from returnn_runtime.tensor.defaults import defaults

__all__ = [
    "get_default_array_index_dtype",
    "get_default_float_dtype",
    "get_default_int_dtype",
    "is_float_dtype",
    "set_default_float_dtype",
    "set_default_float_dtype_ctx",
]


def get_default_float_dtype() -> str:
    return defaults.float_dtype


def set_default_float_dtype(dtype: str) -> None:
    if not isinstance(dtype, str) or not is_float_dtype(dtype):
        raise ValueError(f'The default float dtype is a name such as "bfloat16", not {dtype!r}.')
    defaults.float_dtype = dtype


@contextmanager
def set_default_float_dtype_ctx(dtype: str) -> Iterator[None]:
    before = defaults.float_dtype
    set_default_float_dtype(dtype)
    try:
        yield
    finally:
        defaults.float_dtype = before


def get_default_int_dtype() -> str:
    return defaults.int_dtype


def get_default_array_index_dtype() -> str:
    return defaults.int_dtype


def is_float_dtype(dtype: str) -> bool:
    return dtype.startswith(("float", "bfloat"))
