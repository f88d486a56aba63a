"""Comparing the nested values that a config's functions return."""

from collections.abc import Mapping
from typing import Any


def are_same(a: Any, b: Any) -> bool:
    """Like `==`, but False where that is not plain, as for arrays."""
    if isinstance(a, Mapping) and isinstance(b, Mapping):
        return a.keys() == b.keys() and all(are_same(a[key], b[key]) for key in a)
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and all(map(are_same, a, b))
    return a is b or (type(a) is type(b) and (a == b) is True)
