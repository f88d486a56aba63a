"""Turns the bytes that were hashed into a tree for people and programs.

Read from the bytes, the tree cannot disagree with the job id, and it shows what `_sis_hash` methods put in.
Strings, numbers, None, lists and dicts with string keys are themselves. All else is a dict with a `$type`.
"""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Mapping
from typing import Any

_DIGEST_SIZE = 32
_OPENING = re.compile(rb"\(([^\s(),]+)(?=, |\))")
_STRING = re.compile(rb"""\(str, ('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")\)""")
_DELIMITER = re.compile(rb"[()]|, ")
_CONTAINERS = ("tuple", "set", "frozenset")


def decode(encoded: bytes, long_parts: Mapping[bytes, bytes]) -> Any:
    """`long_parts` has what the digests in `encoded` stand for. What follows no known form is kept as text."""
    reader = _Reader(encoded, long_parts)
    try:
        tree = reader.value()
        if reader.position == len(encoded):
            return tree
    except (ValueError, SyntaxError, RecursionError):
        pass
    return _text("raw", encoded)


class _Reader:
    def __init__(self, data: bytes, long_parts: Mapping[bytes, bytes]) -> None:
        self.position = 0
        self._data = data
        self._long_parts = long_parts

    def value(self) -> Any:
        if match := _STRING.match(self._data, self.position):
            self.position = match.end()
            literal = match[1].decode()
            return ast.literal_eval(literal) if "\\" in literal else literal[1:-1]
        if whole := self._long_parts.get(self._data[self.position : self.position + _DIGEST_SIZE]):
            self.position += _DIGEST_SIZE
            return decode(whole, self._long_parts)
        if not (match := _OPENING.match(self._data, self.position)):
            return _text("raw", self._unstructured(until=(b")", b", ")))
        self.position = match.end()
        kind = match[1].decode()
        if kind in ("int", "float", "bool", "complex", "bytes") and self._skip(b", "):
            tree = self._scalar(kind)
        else:
            parts = []
            while self._skip(b", "):
                parts.append(self.value())
            tree = _compound(kind, parts)
        if not self._skip(b")"):
            raise ValueError("no closing bracket")
        return tree

    def _scalar(self, kind: str) -> Any:
        start = self.position
        if kind == "bytes" and self._data[start : start + _DIGEST_SIZE] in self._long_parts:
            return {"$type": kind, "$state": self.value()}
        content = self._unstructured(until=(b")",))
        match kind:
            case "int":
                return int(content)
            case "bool":
                return content == b"True"
            case "float" if math.isfinite(float(content)):
                return float(content)
            case "bytes" if _OPENING.match(content):  # the result of another `_sis_hash`
                return {"$type": kind, "$state": decode(content, self._long_parts)}
        return _text(kind, content)

    def _unstructured(self, until: tuple[bytes, ...]) -> bytes:
        start, depth = self.position, 0
        self.position = len(self._data)
        for match in _DELIMITER.finditer(self._data, start):
            if depth == 0 and match[0] in until:
                self.position = match.start()
                break
            depth += (match[0] == b"(") - (match[0] == b")")
        return self._data[start : self.position]

    def _skip(self, text: bytes) -> bool:
        if found := self._data.startswith(text, self.position):
            self.position += len(text)
        return found


def _compound(kind: str, parts: list[Any]) -> Any:
    if kind == "NoneType" and not parts:
        return None
    if kind == "list":
        return parts
    if kind in _CONTAINERS:
        return {"$type": kind, "$items": parts}
    pairs = [pair for pair in map(_pair, parts) if pair]
    match kind, pairs, parts:
        case "Path", [(None | str() as owner, path)], [_]:
            return {"$type": kind, "creator": owner and owner.removesuffix("/output"), "path": path}
        case "function" | "type" | "ABCMeta" | "EnumMeta", [(str(module), str(name))], [_]:
            return {"$type": kind, "$name": f"{module}.{name}"}
    if len(pairs) == len(parts) and (kind == "dict" or len(parts) != 1 or "dict" in kind.lower()):
        if not all(isinstance(key, str) and not key.startswith("$") for key, _ in pairs):
            return {"$type": kind, "$items": pairs}
        entries = dict(sorted(pairs, key=lambda pair: pair[0]))
        return entries if kind == "dict" else {"$type": kind, **entries}
    if len(parts) != 1:
        return {"$type": kind, "$items": parts}
    is_attributes = isinstance(parts[0], dict) and "$type" not in parts[0]
    return {"$type": kind, **(parts[0] if is_attributes else {"$state": parts[0]})}


def _pair(tree: Any) -> list[Any] | None:
    match tree:
        case {"$type": "tuple", "$items": [key, item]}:
            return [key, item]
    return None


def _text(kind: str, content: bytes) -> dict[str, str]:
    return {"$type": kind, "$text": content.decode(errors="backslashreplace")}
