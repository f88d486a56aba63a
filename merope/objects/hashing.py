"""Sisyphus's hash, byte for byte and with the same refusals: job ids depend on it."""

from __future__ import annotations

import enum
import hashlib
import string
import types
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

from merope.objects.state import object_state

T = TypeVar("T")

_DIGITS = string.digits + string.ascii_uppercase + string.ascii_lowercase
_LONGEST_ENCODING = 4096
_NUMBERS = {kind: b"(%b, %%a)" % kind.__name__.encode() for kind in (int, float, bool, complex)}


@dataclass(slots=True)
class _Transcript:
    long_parts: dict[bytes, bytes]
    last: bytes | None = None


# Recipes' own `hash` and `_sis_hash` methods stand between the caller and the encoder, so it cannot be an argument.
_transcript: ContextVar[_Transcript | None] = ContextVar("transcript", default=None)


def short_hash(obj: Any, length: int = 12, chars: str = _DIGITS) -> str:
    """The hash as it stands in a job id, least significant digit first."""
    base = len(chars)
    number = int_hash(obj) % base**length
    digits = []
    for _ in range(length):
        digits.append(chars[number % base])
        number //= base
    return "".join(digits)


def int_hash(obj: Any) -> int:
    return int.from_bytes(hashlib.sha256(encode(obj)).digest())


def encode(obj: Any) -> bytes:
    """The bytes that stand for `obj` in a hash, such as `(list, (int, 1), (str, 'a'))`."""
    encoded = _encode(obj, {})
    if transcript := _transcript.get():
        transcript.last = encoded
    return encoded


def transcribe(function: Callable[[Any], T], argument: Any, long_parts: dict[bytes, bytes]) -> tuple[T, bytes | None]:
    """The function's result, and the last thing that it encoded. What a digest stands for goes into `long_parts`."""
    transcript = _Transcript(long_parts)
    token = _transcript.set(transcript)
    try:
        return function(argument), transcript.last
    finally:
        _transcript.reset(token)


def _encode(obj: Any, known: dict[int, tuple[bytes, Any]]) -> bytes:
    kind = type(obj)
    if kind is str:
        encoded = f"(str, {obj!r})".encode()
    elif obj is None:
        return b"(NoneType)"
    elif kind in _NUMBERS:
        encoded = _NUMBERS[kind] % obj
    elif kind is tuple or kind is list:
        parts = [b"(tuple" if kind is tuple else b"(list"]
        for item in obj:  # a comprehension would halve the depth that can be hashed
            parts.append(_encode(item, known))
        encoded = b", ".join(parts) + b")"
    elif isinstance(obj, dict):
        parts = []
        for key, item in obj.items():
            pair = b"(tuple, %b, %b)" % (_encode(key, known), _encode(item, known))
            parts.append(pair if len(pair) <= _LONGEST_ENCODING else _digest(pair))
        parts.sort()
        encoded = b", ".join([b"(dict" if kind is dict else _opening(kind), *parts]) + b")"
    elif kind is set or kind is frozenset:
        encoded = b", ".join([_opening(kind), *sorted([_encode(item, known) for item in obj])]) + b")"
    else:
        if id(obj) not in known:
            known[id(obj)] = (_encode_object(obj, known), obj)  # held, so that its id is not reused
        return known[id(obj)][0]
    return encoded if len(encoded) <= _LONGEST_ENCODING else _digest(encoded)


def _encode_object(obj: Any, known: dict[int, tuple[bytes, Any]]) -> bytes:
    if isinstance(obj, (bytes, types.FunctionType, type)):
        content = obj if isinstance(obj, bytes) else _encode(_lasting_name(obj), known)
    elif hasattr(obj, "_sis_hash"):
        own: bytes = obj._sis_hash()
        return own
    else:
        content = _encode(object_state(obj), known)
    encoded = b"".join((_opening(type(obj)), b", ", content, b")"))
    return encoded if len(encoded) <= _LONGEST_ENCODING else _digest(encoded)


def _opening(kind: type) -> bytes:
    return b"(EnumMeta" if kind is enum.EnumType else f"({kind.__qualname__}".encode()  # its name before Python 3.11


def _digest(encoded: bytes) -> bytes:
    digest = hashlib.sha256(encoded).digest()
    if transcript := _transcript.get():
        transcript.long_parts.setdefault(digest, encoded)
    return digest


def _lasting_name(code: types.FunctionType | type) -> tuple[str, str]:
    # Sisyphus refuses these with AssertionError, and recipes may catch that.
    if code.__name__ == "<lambda>":
        raise AssertionError("A lambda has no name to be hashed by. Use a function defined with `def` in a module.")
    if code.__module__ == "__main__":
        raise AssertionError(f"{code.__qualname__} is defined in the main script. Move it to an importable module.")
    return code.__module__, code.__qualname__
