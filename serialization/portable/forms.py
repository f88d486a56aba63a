"""Plain data that stands for a value where Sisyphus would refuse it or hash it wrongly.

Everything else is left as it is, so that it keeps Sisyphus's bytes. Each form is a tuple that begins with its kind and
version. Job ids depend on them: a change needs a new version, and a way for users to keep the old one.
"""

from __future__ import annotations

import enum
import functools
import logging
import math
import pathlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from operator import is_
from types import FunctionType, MethodType, ModuleType, NoneType
from typing import Any

from serialization.errors import KeyPath, SerializationError, qualified_name, refusal
from serialization.portable import arrays
from serialization.portable.stand_ins import Closure, Closures, is_closure, reference_to
from serialization.portable.storing import Portable, frozen, has_pickle_hooks, reduced
from sisyphus import Job, tk
from sisyphus.hash import get_object_state, sis_hash_helper
from sisyphus.tools import extract_paths

_PLAIN = frozenset({NoneType, bool, int, float, complex, str, bytes})
_FLAT = _PLAIN | {tk.Path}
_LAST = (3, 0)
_WHOLE = (bytes, type, enum.Enum, pathlib.PurePath, ModuleType, tk.AbstractPath, Job)


def hash_of(value: object, where: KeyPath, *, with_names: bool = False) -> bytes:
    """Sisyphus's bytes for `value`, or for its form. The innermost part that has neither is refused by its key path.

    `with_names` is for code, where a closure is defined under its name.
    """
    try:
        return sis_hash_helper(_Walk(for_hash=True, with_names=with_names).form(value, where))
    except RecursionError:
        raise refusal(
            where, "this is nested too deeply to be hashed, or its own hash method leads back to it."
        ) from None
    except Exception as error:
        if type(value) in (dict, list, tuple):
            for key, part in value.items() if isinstance(value, dict) else enumerate(value):  # type: ignore[arg-type]
                hash_of(part, where.item(key))
        if isinstance(error, SerializationError) and str(error).startswith(str(where)):
            raise
        raise refusal(where, f"this {qualified_name(type(value))} cannot be hashed: {error}") from None


def paths_in(value: object, where: KeyPath) -> set[tk.AbstractPath]:
    """Also those that Sisyphus would pass over, such as keys."""
    return extract_paths(_Walk(for_hash=False).form(value, where))


def rank(value: object) -> tuple[int, Any]:
    """An order over mixed keys and set members that does not depend on the hash seed."""
    if isinstance(value, int) or (isinstance(value, float) and not math.isnan(value)):
        return 0, value
    if isinstance(value, str):
        return 1, value
    try:
        return 2, hash_of(value, KeyPath("a key"))
    except Exception:  # whoever goes on to use it will say what is wrong
        return _LAST


def is_flat(items: Collection[object]) -> bool:
    """Whether it holds only literals, paths and tuples of them, as a long list of files does. That needs no walk."""
    if (kinds := set(map(type, items))) <= _FLAT:
        return True
    inner = (part for item in items if type(item) is tuple for part in item)
    return kinds - {tuple} <= _FLAT and _FLAT.issuperset(map(type, inner))


class Hashed:
    """Has the bytes of `hash_of(value)` inside a larger value."""

    def __init__(self, value: object, where: KeyPath, *, with_names: bool = False) -> None:
        self._encoded = hash_of(value, where, with_names=with_names)

    def _sis_hash(self) -> bytes:
        return self._encoded


class Searchable(Portable):
    """An object whose attributes Sisyphus can also search for paths, whatever they hold."""

    def __sis_state__(self) -> dict[str, Any]:
        walk = _Walk(for_hash=False)
        return {name: walk.form(value, KeyPath(name)) for name, value in vars(self).items()}


class _Walk:
    def __init__(self, *, for_hash: bool, with_names: bool = False) -> None:
        self._with_names = with_names
        self._for_hash = for_hash
        self._closures = Closures()
        self._forms: dict[int, tuple[object, Any]] = {}  # holding the value keeps its id unique
        self._places: dict[int, tuple[object, KeyPath]] = {}  # of open values, and of those that lead to a cycle
        self._references = 0

    def form(self, value: Any, where: KeyPath) -> Any:
        """`value` itself, unless something in it needs a form."""
        if _is_whole(value):
            return value
        if reference := reference_to(value):
            return (
                ("global 1", reference._module, reference._name) if reference._name else ModuleType(reference._module)
            )
        if isinstance(value, FunctionType):
            if not is_closure(value):
                return value
            value = self._closures.of(value, where)
        if isinstance(value, tuple):  # which of these are one object is up to the compiler and to deepcopy
            return self._sequence(value, where) if type(value) is tuple else self._describe(value, where)
        if (key := id(value)) in self._forms:
            return self._forms[key][1]
        if key in self._places:
            self._references += 1
            return "same as 1", self._places[key][1].steps()
        self._places[key], references = (value, where), self._references
        result = self._describe(value, where)
        if references == self._references:
            self._forms[key] = value, result
        return result

    def _describe(self, value: Any, where: KeyPath) -> Any:
        if type(value) is list:
            return self._sequence(value, where)
        if isinstance(value, set | frozenset):
            return self._set(value, where)
        if isinstance(value, dict):
            return self._mapping(value, where)
        if isinstance(value, Closure):
            return self._closure(value, where)
        if isinstance(value, logging.Logger):  # its state leads to all other loggers
            return "logger 1", value.name
        if isinstance(value, MethodType):
            owner = self.form(value.__self__, where.attribute("__self__"))
            return value if owner is value.__self__ else ("method 1", owner, value.__name__)
        if isinstance(value, Searchable):
            return value
        if hasattr(value, "_sis_hash") and self._for_hash:
            return frozen(value, where)  # its own method decides what counts, and meets closures that hash rightly
        self._forms |= {id(tensor): (tensor, tensor) for tensor in arrays.implied_tensors(value)}
        return arrays.form_of(value, where, self.form) or self._object(value, where)

    def _sequence(self, value: list[Any] | tuple[Any, ...], where: KeyPath) -> Any:
        if is_flat(value):
            return value
        forms = [self.form(item, where.item(index)) for index, item in enumerate(value)]
        return value if all(map(is_, forms, value)) else type(value)(forms)

    def _set(self, value: Iterable[Any], where: KeyPath) -> Any:
        members, references = list(value), self._references
        forms = [self.form(member, where) for member in members]
        if all(map(is_, forms, members)) and type(value) in (set, frozenset):
            return value
        if references != self._references and len(members) > 1:
            raise refusal(where, "members of this set lead back to each other, in no fixed order. Use a list.")
        return "set 1", type(value).__name__, self._unordered(forms), self._attributes(_own_attributes(value), where)

    def _unordered(self, forms: Iterable[Any]) -> list[Any]:
        return sorted(forms, key=sis_hash_helper) if self._for_hash else list(forms)

    def _mapping(self, value: Mapping[Any, Any], where: KeyPath) -> Any:
        # Sorted, so that a cycle is entered at the same place whatever the order of the dict.
        keys = sorted(value, key=lambda key: rank(key) if _is_whole(key) else _LAST)
        key_forms = [self.form(key, where) for key in keys]
        forms = [self.form(value[key], where.item(key)) for key in keys]
        extra = {} if type(value) is dict else _own_attributes(value)
        extra_forms = self._attributes(extra, where)
        needs_pairs = not all(map(is_, key_forms, keys)) or extra_forms is not extra
        if not self._for_hash:  # Sisyphus looks at neither keys nor attributes, nor below a key such as "_sis_x"
            needs_pairs |= bool(extra) or any(type(key) not in _PLAIN or str(key)[:5] == "_sis_" for key in keys)
        if not needs_pairs and all(form is value[key] for key, form in zip(keys, forms, strict=True)):
            return value
        if not needs_pairs and type(value) is dict:
            return dict(zip(keys, forms, strict=True))
        return "mapping 1", type(value).__qualname__, self._unordered(zip(key_forms, forms, strict=True)), extra_forms

    def _closure(self, closure: Closure, where: KeyPath) -> Any:
        state = closure.__sis_state__()
        parts = [self._named(state[part], where.variable) for part in ("values", "defaults", "attributes")]
        return "function 1", state["name"] if self._with_names else None, state["code"], *parts

    def _object(self, value: Any, where: KeyPath) -> Any:
        # What these have as attributes differs between Python versions, and includes docstrings.
        if "__wrapped__" in getattr(value, "__dict__", ()) or type(value).__module__ == "typing":
            if isinstance(name := reduced(value, where), str):
                return "global 1", value.__module__, name
            if isinstance(value, functools.partial):
                return self.form(functools.partial(value.func, *value.args, **value.keywords), where)
        try:
            state = get_object_state(value)
        except (AssertionError, TypeError):
            return self._pickled(reduced(value, where), value, where)
        if (state is None or (type(state) is dict and not state)) and not hasattr(value, "__sis_state__"):
            recipe = reduced(value, where)
            if not isinstance(recipe, str) and recipe.has_content(type(value)):
                return self._pickled(recipe, value, where)
        is_attributes = type(state) is dict and all(type(name) is str for name in state)
        try:
            form = self._attributes(state, where) if is_attributes else self.form(state, where)
        except SerializationError:
            if not has_pickle_hooks(type(value)):
                raise
            return self._pickled(reduced(value, where), value, where)  # which may leave out a lock or a file
        return value if form is state else ("object 1", type(value).__qualname__, form)

    def _pickled(self, recipe: Any, value: object, where: KeyPath) -> Any:
        """The function that rebuilds it is left out: its name is a library's own business."""
        content = recipe if isinstance(recipe, str) else self.form(recipe.content(), where)
        return "native 1", qualified_name(type(value)), content

    def _attributes(self, values: dict[str, Any], where: KeyPath) -> dict[str, Any]:
        if not self._for_hash and any(name.startswith("_sis_") for name in values):
            values = {f".{name}": value for name, value in values.items()}  # or Sisyphus would pass over them
        return self._named(values, where.attribute)

    def _named(self, values: dict[str, Any], place: Callable[[str], KeyPath]) -> dict[str, Any]:
        forms = {name: self.form(values[name], place(name)) for name in sorted(values)}
        return values if all(forms[name] is values[name] for name in values) else forms


def _is_whole(value: object) -> bool:
    return type(value) in _PLAIN or isinstance(value, _WHOLE)


def _own_attributes(value: Any) -> dict[str, Any]:
    """What a container has beside its items."""
    own = getattr(value, "__dict__", value)
    found = {} if own is value else dict(own)
    return found | {"default_factory": value.default_factory} if isinstance(value, defaultdict) else found
