"""One pass over a value that finds the paths in it and fingerprints its content."""

from __future__ import annotations

import enum
import functools
import types
from collections.abc import Callable
from typing import Any

from merope.objects.state import object_state

_LEAVES: frozenset[type] = frozenset({str, int, float, bool, complex, bytes, types.NoneType})


class Role(enum.Enum):
    LEAF = enum.auto()
    PATH = enum.auto()
    MAPPING = enum.auto()
    COLLECTION = enum.auto()
    OWN_STATE = enum.auto()
    OBJECT = enum.auto()


_LEAF, _PATH, _MAPPING, _COLLECTION, _OWN_STATE, _ = Role  # looking a member up would cost more than the rest


def _role_of(kind: type) -> Role:
    if issubclass(kind, (*_LEAVES, enum.Enum)):
        return Role.LEAF
    if getattr(kind, "_sis_path", None) is True:
        return Role.PATH
    if issubclass(kind, dict):
        return Role.MAPPING
    if issubclass(kind, list | tuple | set | frozenset):
        return Role.COLLECTION
    has_arguments = hasattr(kind, "__getnewargs__") or hasattr(kind, "__getnewargs_ex__")
    return Role.OWN_STATE if hasattr(kind, "__sis_state__") and not has_arguments else Role.OBJECT


role_of: Callable[[type], Role] = functools.lru_cache(maxsize=4096)(_role_of)


def survey(value: Any, paths: list[Any], seen: dict[int, Any]) -> int:
    """Add the paths in `value` to `paths`, and return a number that changes when its content does.

    The number holds in this process only. `seen` gets each object that was entered, and those in it are passed over.
    """
    if type(value) in _LEAVES:
        return hash(repr(value))  # tells 1 from 1.0, and -1 from -2
    marks: list[Any] = []
    pending = [value]
    for value in pending:
        if id(value) in seen:
            continue
        seen[id(value)] = value  # holds on to temporary states, whose ids would otherwise be reused
        role = _MAPPING if type(value) is dict else role_of(type(value))
        if role is _MAPPING:
            marks += value
            for key, item in value.items():
                if type(item) in _LEAVES:
                    marks.append(item)
                elif not (isinstance(key, str) and key.startswith("_sis_")):
                    pending.append(item)
        elif role is _OWN_STATE:
            pending.append(value.__sis_state__())
        elif role is _PATH:
            paths.append(value)
            marks += (id(value.creator), value.path)
        elif role is _COLLECTION:
            marks.append(len(value))
            for item in value:
                (marks if type(item) in _LEAVES else pending).append(item)
        elif role is _LEAF:
            marks.append(repr(value))
        else:
            pending.append(object_state(value))
    return hash(tuple(marks))
