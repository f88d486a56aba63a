"""What counts as the content of an object, for hashing it and for finding the paths in it."""

from __future__ import annotations

import enum
import functools
import pathlib
import types
from typing import Any

_PLAIN = (int, float, bool, str, complex, list, tuple, set, frozenset, dict)
_NAMED = (types.FunctionType, type, types.MethodDescriptorType, types.WrapperDescriptorType, types.ModuleType)
_SPECIAL = (*_PLAIN, *_NAMED, pathlib.PurePath, types.NoneType)
_ABSENT = object()


def object_state(value: Any) -> Any:
    """The state by Sisyphus's rules. Every choice here is part of existing job ids."""
    if isinstance(value, _SPECIAL):
        if value is None or type(value) in _PLAIN:
            return value
        if isinstance(value, types.FunctionType | type):
            return value.__module__, value.__qualname__
        if isinstance(value, types.MethodDescriptorType | types.WrapperDescriptorType):
            return value.__qualname__
        if isinstance(value, types.ModuleType):
            return value.__name__
        if isinstance(value, pathlib.PurePath):
            return str(value)
        if not (hasattr(value, "__getnewargs_ex__") or hasattr(value, "__getnewargs__")):
            kind = type(value).__qualname__
            raise TypeError(f"{kind} derives from a built-in container and has no state that can be hashed.")

    get_arguments = getattr(value, "__getnewargs_ex__", None) or getattr(value, "__getnewargs__", None)
    arguments = get_arguments() if get_arguments else None

    if hasattr(value, "__sis_state__"):
        state = value.__sis_state__()
    elif value.__class__.__getstate__ is not object.__getstate__:
        state = value.__getstate__()
    else:
        state = _attributes(value)
        if not (state or hasattr(value, "__dict__") or hasattr(value, "__slots__")):
            if arguments is None:
                kind = f"{type(value).__module__}.{type(value).__qualname__}"
                raise AssertionError(f"A {kind} has no state that can be hashed.")
            state = None
    if isinstance(type(value), enum.EnumType):
        state.pop("_sort_order_", None)  # new in Python 3.11
    return state if arguments is None else (arguments, state)


def _attributes(value: Any) -> dict[str, Any]:
    if isinstance(value, types.BuiltinMethodType | types.MethodWrapperType):
        return {"__self__": value.__self__, "__name__": value.__name__}
    found = dict(getattr(value, "__dict__", ()))
    for name in (*getattr(value, "__slots__", ()), *_other_names(value)):
        if name not in found and (attribute := getattr(value, name, _ABSENT)) is not _ABSENT:
            found[name] = attribute
    return found


def _other_names(value: Any) -> list[str]:
    """Attributes outside `__dict__`: inherited slots, fields of native types, and what a custom `__dir__` lists."""
    kind: Any = type(value)
    fields, declared = _class_names(kind)
    if kind.__dir__ is object.__dir__:
        return fields
    return [name for name in dir(value) if name in fields or (name not in declared and _may_be_state(name))]


@functools.lru_cache(maxsize=4096)
def _class_names(kind: type) -> tuple[list[str], frozenset[str]]:
    declared = {name: member for base in reversed(kind.__mro__) for name, member in vars(base).items()}
    fields = [name for name, member in declared.items() if isinstance(member, types.MemberDescriptorType)]
    return list(filter(_may_be_state, fields)), frozenset(declared)


def _may_be_state(name: str) -> bool:
    return not name.startswith("__") or name in ("__self__", "__func__")
