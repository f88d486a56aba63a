"""Sisyphus's hash, byte for byte and with the same refusals: job ids depend on it."""

from __future__ import annotations

import enum
import hashlib
import string
import types
from collections.abc import Iterable
from typing import Any

from merope.object_state import object_state

_DIGITS = string.digits + string.ascii_uppercase + string.ascii_lowercase
_LONGEST_ENCODING = 4096
_SCALARS = frozenset({int, float, bool, str, complex})


def short_hash(obj: Any, length: int = 12, chars: str = _DIGITS) -> str:
    """The hash as it stands in a job id, least significant digit first."""
    number = int_hash(obj)
    digits = []
    for _ in range(length):
        number, digit = divmod(number, len(chars))
        digits.append(chars[digit])
    return "".join(digits)


def int_hash(obj: Any) -> int:
    return int.from_bytes(hashlib.sha256(encode(obj)).digest())


def encode(obj: Any) -> bytes:
    """The bytes that stand for `obj` in a hash, such as `(list, (int, 1), (str, 'a'))`."""
    kind = type(obj)
    parts: Iterable[bytes]
    if kind in _SCALARS:
        parts = (repr(obj).encode(),)
    elif kind is tuple or kind is list:
        parts = map(encode, obj)
    elif isinstance(obj, dict):
        parts = sorted(map(encode, obj.items()))
    elif obj is None:
        parts = ()
    elif kind is set or kind is frozenset:
        parts = sorted(map(encode, obj))
    elif isinstance(obj, bytes):
        parts = (obj,)
    elif isinstance(obj, types.FunctionType | type):
        _require_lasting_name(obj)
        parts = (encode(object_state(obj)),)
    elif hasattr(obj, "_sis_hash"):
        own: bytes = obj._sis_hash()
        return own
    else:
        parts = (encode(object_state(obj)),)
    name = b"EnumMeta" if kind is enum.EnumType else kind.__qualname__.encode()  # its name before Python 3.11
    encoded = b"(%b)" % b", ".join((name, *parts))
    return encoded if len(encoded) <= _LONGEST_ENCODING else hashlib.sha256(encoded).digest()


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


def _require_lasting_name(code: types.FunctionType | type) -> None:
    # Sisyphus refuses these with AssertionError, and recipes may catch that.
    if code.__name__ == "<lambda>":
        raise AssertionError("A lambda has no name to be hashed by. Use a function defined with `def` in a module.")
    if code.__module__ == "__main__":
        raise AssertionError(f"{code.__qualname__} is defined in the main script. Move it to an importable module.")
