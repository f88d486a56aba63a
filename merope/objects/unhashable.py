"""Finds the part of a value that the hasher refuses."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from merope.objects.hashing import encode


def locate_unhashable(value: Any, place: str) -> str | None:
    """The key path, below `place`, of the innermost part of `value` that cannot be hashed."""
    if _is_hashable(value):
        return None
    visited = set()
    while id(value) not in visited:
        visited.add(id(value))
        for step, part in _parts(value):
            if not _is_hashable(part):
                value, place = part, place + step
                break
    return place


def _parts(value: Any) -> Iterable[tuple[str, Any]]:
    if isinstance(value, dict):
        return ((f"[{key!r}]", part) for key, part in value.items())
    if isinstance(value, list | tuple):
        return ((f"[{index}]", part) for index, part in enumerate(value))
    if isinstance(value, type) or hasattr(value, "_sis_hash"):
        return ()
    return ((f".{name}", part) for name, part in getattr(value, "__dict__", {}).items())


def _is_hashable(value: Any) -> bool:
    try:
        encode(value)
    except Exception:
        return False
    return True
