"""`copy.deepcopy` with the same results, several times faster on what jobs are given."""

from __future__ import annotations

import copy
import copyreg
import functools
import types
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")
Memo = dict[int, Any]

IMMUTABLE = frozenset({str, int, float, bool, complex, bytes, types.NoneType, types.FunctionType, type})

_NO_SLOTS = ()  # as abstract and generic base classes declare
_HOOKS = ("__reduce_ex__", "__reduce__", "__getstate__", "__setstate__", "__getnewargs__", "__getnewargs_ex__")


def deep_copy(value: T, memo: Memo) -> T:
    """`memo` is that of `copy.deepcopy`, so the two can call each other without losing track of shared objects."""
    kind: type = type(value)
    if kind in IMMUTABLE:
        return value
    clone: T = memo.get(key := id(value), memo)
    if clone is memo:
        clone = memo[key] = _copier(kind)(value, memo)
        memo[-key] = value  # keeps its id from being reused
    return clone


@functools.lru_cache(maxsize=4096)
def _copier(kind: type) -> Callable[[Any, Memo], Any]:
    builtins: dict[type, Callable[[Any, Memo], Any]] = {dict: _copy_dict, list: _copy_list, tuple: _copy_tuple}
    if kind in builtins:
        return builtins[kind]
    if isinstance(getattr(kind, "__deepcopy__", None), types.FunctionType) and not issubclass(kind, type):
        return _copy_by_method
    return _copy_instance if _is_ordinary(kind) else copy.deepcopy


def _is_ordinary(kind: type) -> bool:
    """Whether all of an instance's state is its `__dict__`, and the class has no say in how it is copied."""
    own_names = {name for base in kind.__mro__[:-1] for name, member in vars(base).items() if member is not _NO_SLOTS}
    return (
        own_names.isdisjoint((*_HOOKS, "__new__", "__slots__", "__deepcopy__", "__getattribute__"))
        and "__dict__" in own_names
        and kind not in copyreg.dispatch_table
    )


def _copy_dict(original: dict[Any, Any], memo: Memo) -> dict[Any, Any]:
    clone = memo[id(original)] = original.copy()
    for key, item in original.items():
        if type(key) not in IMMUTABLE:
            clone.clear()
            clone.update((deep_copy(key, memo), deep_copy(item, memo)) for key, item in original.items())
            break
        if type(item) not in IMMUTABLE:
            clone[key] = deep_copy(item, memo)
    return clone


def _copy_list(original: list[Any], memo: Memo) -> list[Any]:
    clone = memo[id(original)] = original.copy()
    for index, item in enumerate(original):
        if type(item) not in IMMUTABLE:
            clone[index] = deep_copy(item, memo)
    return clone


def _copy_tuple(original: tuple[Any, ...], memo: Memo) -> Any:
    if IMMUTABLE.issuperset(map(type, original)):
        return original
    clone = tuple([deep_copy(item, memo) for item in original])
    if all(new is old for new, old in zip(clone, original, strict=True)):
        return original
    return memo.get(id(original), clone)  # an item may lead back to this tuple


def _copy_by_method(original: Any, memo: Memo) -> Any:
    return original.__deepcopy__(memo)


def _copy_instance(original: Any, memo: Memo) -> Any:
    if hasattr(original, "__deepcopy__"):  # through __getattr__, as a wrapper has it
        return copy.deepcopy(original, memo)
    clone = memo[id(original)] = object.__new__(type(original))
    vars(clone).update(deep_copy(vars(original), memo))
    return clone
