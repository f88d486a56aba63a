"""A config's settings as short texts by key path, to tell what was edited between two runs."""

import functools
import hashlib
import inspect
import os
import re
from collections.abc import Iterator, Mapping
from types import FunctionType, ModuleType
from typing import Any

from returnn_runtime.config.source import TEXTS

_MOST_CHARACTERS, _MOST_KEYS, _MOST_DEPTH = 300, 100, 8
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")


def record_settings(settings: Mapping[str, Any]) -> dict[str, str]:
    record: dict[str, str] = {}
    for key, value in settings.items():
        if not key.startswith("__") and key not in ("config", TEXTS) and not isinstance(value, ModuleType):
            record |= dict(_entries(f'config["{key}"]', value, 0))
    return record


def edits(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    paths = [path for path in sorted({*old, *new}) if old.get(path) != new.get(path)]
    return [f"{path}: {old.get(path, 'not set')} -> {new.get(path, 'not set')}" for path in paths]


def _entries(path: str, value: Any, depth: int) -> Iterator[tuple[str, str]]:
    if type(value) is dict and 0 < len(value) <= _MOST_KEYS and depth < _MOST_DEPTH:
        for key, item in value.items():
            yield from _entries(f"{path}[{_text(key, depth)}]".replace("'", '"'), item, depth + 1)
    elif len(text := _text(value, depth)) > _MOST_CHARACTERS:
        yield path, f"{text[: _MOST_CHARACTERS // 2]}... ({_digest(text)})"
    else:
        yield path, text


def _text(value: Any, depth: int) -> str:
    """The same in each process: no addresses, and sets in order. Of an unknown object, only its class is told."""
    if value is None or isinstance(value, str | int | float | bytes | range | os.PathLike):
        return repr(value)
    if depth >= _MOST_DEPTH:
        return "..."
    inner = functools.partial(_text, depth=depth + 1)
    match value:
        case dict():
            return "{" + ", ".join(f"{inner(key)}: {inner(item)}" for key, item in value.items()) + "}"
        case list() | tuple():
            return f"[{', '.join(map(inner, value))}]"
        case set() | frozenset():
            return "{" + ", ".join(sorted(map(inner, value))) + "}"
        case functools.partial():
            return f"partial({inner(value.func)}, {inner(value.args)}, {inner(value.keywords)})"
        case FunctionType():
            return f"{value.__qualname__} with source {_source_digest(value)}"
        case type():
            return value.__qualname__
    is_printable = type(value).__module__.partition(".")[0] in ("numpy", "returnn", "returnn_runtime")
    is_dtype = type(value).__name__ in ("dtype", "device")
    return _ADDRESS.sub("", repr(value)) if is_printable or is_dtype else f"<{type(value).__qualname__}>"


def _source_digest(function: FunctionType) -> str:
    try:
        return _digest(inspect.getsource(function))
    except (OSError, SyntaxError):
        return "unknown"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]
