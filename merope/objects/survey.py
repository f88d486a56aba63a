"""One pass over a value that finds the paths in it and fingerprints its content."""

from __future__ import annotations

import enum
import functools
import types
from collections.abc import Callable, Mapping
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


def fingerprints(values: Mapping[str, Any], paths: list[Any], entered: dict[int, Any]) -> dict[str, int]:
    """Survey each value apart from the others, so that a change to what two of them share shows in both."""
    found = {}
    for name, value in values.items():
        if name[:5] != "_sis_":
            seen: dict[int, Any] = {}
            found[name] = survey(value, paths, seen)
            entered |= seen
    return found


def survey(value: Any, paths: list[Any], seen: dict[int, Any]) -> int:
    """Add the paths in `value` to `paths`, and return a number that changes when its content does.

    The number holds in this process only. `seen` gets each object that was entered, and those in it are passed over.
    """
    if type(value) in _LEAVES:
        return hash(repr(value))  # tells 1 from 1.0, and -1 from -2
    if role_of(type(value)) is _PATH:
        paths.append(seen.setdefault(id(value), value))
        return hash((id(value.creator), value.path))
    marks: list[Any] = []
    pending = [value]
    for value in pending:
        if (key := id(value)) in seen:
            continue
        seen[key] = value  # holds on to temporary states, whose ids would otherwise be reused
        role = _MAPPING if type(value) is dict else role_of(type(value))
        if role is _OWN_STATE:
            if type(value := value.__sis_state__()) is not dict:
                pending.append(value)
                continue
            role = _MAPPING
        if role is _MAPPING:
            marks += value
            for name, item in value.items():
                if type(item) in _LEAVES:
                    marks.append(item)
                elif not (type(name) is str and "_sis_" in name and name.startswith("_sis_")):
                    pending.append(item)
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
