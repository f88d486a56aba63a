"""Copies of a value in which closures and modules have given way to stand-ins, so that they can be pickled."""

from __future__ import annotations

import copy
import copyreg
import pickle
from contextlib import suppress
from types import FunctionType
from typing import Any, NamedTuple, Self, TypeVar

from serialization.errors import KeyPath, SerializationError, qualified_name, refusal
from serialization.portable.stand_ins import Closure, Closures, Reference, is_closure, reference_to
from sisyphus import Job, tk

T = TypeVar("T")

_PROTOCOL = 4  # what objects give for it enters hashes


class Portable:
    """An object that may hold closures. A deep copy or a pickle has the values that they see at that moment."""

    def __copy__(self) -> Self:
        clone = object.__new__(type(self))
        vars(clone).update(vars(self))
        return clone

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        clone = memo[id(self)] = object.__new__(type(self))
        finder = _Finder(KeyPath(type(self).__name__))
        with suppress(Exception):  # a copy needs no pickle, and a job that gets it will say what is wrong
            finder.dump(self)
        vars(clone).update(finder.copy(vars(self), memo))
        return clone

    def __getstate__(self) -> dict[str, Any]:
        return dict(vars(frozen(self, KeyPath(type(self).__name__))))


def frozen(value: T, where: KeyPath) -> T:
    """`value` itself if it needs no stand-in. What a job could not hand to its worker is refused."""
    finder = _Finder(where)
    try:
        finder.dump(value)
    except (SerializationError, RecursionError):
        raise
    except Exception as error:
        if type(value) in (dict, list, tuple):
            for key, part in value.items() if isinstance(value, dict) else enumerate(value):  # type: ignore[arg-type]
                frozen(part, where.item(key))
        raise _unstorable(value, where, error) from None
    return finder.copy(value, {}) if finder.closures.made or finder.references else value


class Recipe(NamedTuple):
    """How pickle would rebuild an object."""

    function: Any
    arguments: tuple[Any, ...]
    state: Any
    items: list[Any]
    entries: list[tuple[Any, Any]]
    set_state: Any

    def content(self) -> tuple[Any, ...]:
        return self.arguments, self.state, self.items, self.entries

    def has_content(self, cls: type) -> bool:
        return bool(self.items or self.entries or any(argument is not cls for argument in self.arguments))


def has_pickle_hooks(cls: type) -> bool:
    return any(
        getattr(cls, hook) is not getattr(object, hook) for hook in ("__reduce__", "__reduce_ex__", "__getstate__")
    )


def reduced(value: Any, where: KeyPath) -> Recipe | str:
    """A string is the name of a global."""
    try:
        reducer = copyreg.dispatch_table.get(type(value))
        answer: Any = reducer(value) if reducer else value.__reduce_ex__(_PROTOCOL)
        if isinstance(answer, str):
            return answer
        state, items, entries, set_state = (*answer, None, None, None, None)[2:6]
        return Recipe(answer[0], answer[1], state, list(items or ()), list(entries or ()), set_state)
    except Exception as error:
        raise _unstorable(value, where, error) from None


def _unstorable(value: object, where: KeyPath, error: Exception) -> SerializationError:
    return refusal(
        where,
        f"this {qualified_name(type(value))} cannot be stored with a job ({error}). "
        "Pass what it is made from, such as a file's path, or let the config make it with CallImport.",
    )


class _Nowhere:
    def write(self, data: bytes) -> None:
        pass


class _Finder(pickle.Pickler):
    """Pickles a value to nowhere, which is the quickest way to meet all that a pickle of it would hold."""

    def __init__(self, where: KeyPath) -> None:
        super().__init__(_Nowhere(), _PROTOCOL)
        self.closures = Closures()
        self.references: list[tuple[object, Reference]] = []
        self._where = where

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, tk.AbstractPath | Job):
            return tuple, ()
        if (reference := reference_to(value)) and reference is not value:
            self.references.append((value, reference))
            return tuple, ()
        if isinstance(value, FunctionType) and is_closure(value):
            return tuple, (), self.closures.of(value, self._where)
        if isinstance(value, Portable):
            return tuple, (), vars(value)
        return NotImplemented

    def copy(self, value: T, memo: dict[int, Any]) -> T:
        """`copy.deepcopy` takes from its memo whatever is there, which puts the stand-ins in at any depth."""
        memo.setdefault(id(memo), []).append(self)  # keeps alive what the memo knows by id
        for original, reference in self.references:
            memo.setdefault(id(original), reference)
        new = {id(closure): closure for function, closure in self.closures.made.items() if id(function) not in memo}
        for function, closure in self.closures.made.items():
            clone = memo[id(closure)] = object.__new__(Closure) if id(closure) in new else memo[id(function)]
            if is_closure(function):  # as a value of its own, a helper is still imported
                memo[id(function)] = clone
        for key, closure in new.items():
            vars(memo[key]).update(copy.deepcopy(vars(closure), memo))
        return copy.deepcopy(value, memo)
