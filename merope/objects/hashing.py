"""Sisyphus's hash, byte for byte and with the same refusals: job ids depend on it."""

from __future__ import annotations

import enum
import functools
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
SURELY_SHORT = 400  # characters; the longest escape has ten bytes
_BYTES_OR_CODE = (bytes, types.FunctionType, type)
_NUMBERS = {kind: b"(%b, %%a)" % kind.__name__.encode() for kind in (int, float, bool, complex)}


@dataclass(slots=True)
class Transcript:
    """What was seen while something was hashed."""

    long_parts: dict[bytes, bytes]  # what each digest in an encoding stands for
    opaque: list[Any]  # the objects that gave their own encoding, and may have left something out
    last: bytes | None = None  # the last encoding, which is that of the whole


# Recipes' own `hash` and `_sis_hash` methods stand between the caller and the encoder, so it cannot be an argument.
_transcript: ContextVar[Transcript | None] = ContextVar("transcript", default=None)


def short_hash(obj: Any, length: int = 12, chars: str = _DIGITS) -> str:
    """The hash as it stands in a job id, least significant digit first."""
    pairs, base, modulus = _digit_table(chars, length)
    number, text = int.from_bytes(hashlib.sha256(encode(obj)).digest()) % modulus, ""
    while number:
        text += pairs[number % base]
        number //= base
    return text[:length].ljust(length, chars[0])


def int_hash(obj: Any) -> int:
    return int.from_bytes(hashlib.sha256(encode(obj)).digest())


@functools.lru_cache(maxsize=16)
def _digit_table(chars: str, length: int) -> tuple[list[str], int, int]:
    """For two digits at a time."""
    return [low + high for high in chars for low in chars], len(chars) ** 2, len(chars) ** length


def encode(obj: Any) -> bytes:
    """The bytes that stand for `obj` in a hash, such as `(list, (int, 1), (str, 'a'))`."""
    encoded = _encode(obj, {})
    if transcript := _transcript.get():
        transcript.last = encoded
    return encoded


def transcribe(function: Callable[[Any], T], argument: Any, transcript: Transcript) -> T:
    token = _transcript.set(transcript)
    try:
        return function(argument)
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
            opening = _word_opening(key) if type(key) is str and len(key) < SURELY_SHORT else _pair_opening(key, known)
            pair = b"%b%b)" % (opening, _encode(item, known))
            parts.append(pair if len(pair) <= _LONGEST_ENCODING else _digest(pair))
        parts.sort()
        encoded = b", ".join([b"(dict" if kind is dict else _opening(kind), *parts]) + b")"
    elif kind is set or kind is frozenset:
        encoded = b", ".join([_opening(kind), *sorted([_encode(item, known) for item in obj])]) + b")"
    else:
        if (entry := known.get(id(obj))) is None:
            entry = known[id(obj)] = (_encode_object(obj, known), obj)  # held, so that its id is not reused
        return entry[0]
    return encoded if len(encoded) <= _LONGEST_ENCODING else _digest(encoded)


def _pair_opening(key: Any, known: dict[int, tuple[bytes, Any]]) -> bytes:
    return b"(tuple, %b, " % _encode(key, known)


@functools.lru_cache(maxsize=8192)
def _word_opening(key: str) -> bytes:
    return _pair_opening(key, {})


def _encode_object(obj: Any, known: dict[int, tuple[bytes, Any]]) -> bytes:
    if isinstance(obj, _BYTES_OR_CODE):
        content = obj if isinstance(obj, bytes) else _encode(_lasting_name(obj), known)
    elif hasattr(obj, "_sis_hash"):
        if transcript := _transcript.get():
            transcript.opaque.append(obj)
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
