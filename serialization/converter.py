"""Walk a value and turn it into a tree, with one handler for each kind of value."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

from serialization import tree
from serialization.errors import KeyPath, refusal
from serialization.tree import Imported, Node, Shared
from sisyphus.tools import extract_paths

Handler: TypeAlias = "Callable[[Any, Converter, KeyPath], Node]"
# Takes a class and returns the handler of its instances, or None. It need not import the classes it knows.
Rule: TypeAlias = "Callable[[type], Handler | None]"
# Gives the source text for a delayed value that no job has computed yet.
Unknown: TypeAlias = "Callable[[KeyPath], str]"

MAX_DEPTH = 80  # Python's parser gives up at 200 open brackets, and a level of ours may open two


class Converter:
    """Converts the values of one file, so that they can share objects.

    A dry converter only proves that values can be written: it reads no delayed value and no file.
    """

    def __init__(self, rules: Iterable[Rule], *, dry: bool = False, unknown: Unknown | None = None) -> None:
        self.dry = dry
        self.unknown = unknown
        self.sort_dicts = False
        self.modules: set[str] = set()  # that the file must be able to import
        self.user_code: list[str] = []  # whose names the file must leave alone
        self._rules = tuple(rules)
        self._handlers: dict[type, Handler | None] = {}
        self._open: dict[int, KeyPath] = {}
        self._shared: dict[int, tuple[object, Shared]] = {}

    def convert(self, value: object, where: KeyPath) -> Node:
        handler = self._handler_for(type(value))
        if handler is None:
            raise refusal(
                where,
                f"an object of type {qualified_name(type(value))} cannot be written into a config. "
                "Use plain values or a dataclass, or let the config build it with CallImport.",
            )
        if id(value) in self._open:
            raise refusal(where, f"this is {self._open[id(value)]} again, and a value cannot contain itself.")
        if len(self._open) >= MAX_DEPTH:
            raise refusal(where, f"values can be nested at most {MAX_DEPTH} deep.")
        self._open[id(value)] = where
        try:
            return handler(value, self, where)
        finally:
            del self._open[id(value)]

    def argument(self, value: object, where: KeyPath) -> Node:
        """Convert what the user's code will be called with. There the order of a dict may matter, so it stays."""
        sort_dicts, self.sort_dicts = self.sort_dicts, False
        try:
            return self.convert(value, where)
        finally:
            self.sort_dicts = sort_dicts

    def keywords(self, values: Mapping[str, object], where: KeyPath) -> dict[str, Node]:
        for name in values:
            if not isinstance(name, str):
                raise refusal(where.item(name), "the name of an argument must be a string.")
        return {name: self.argument(value, where.item(name)) for name, value in values.items()}

    def construct(self, value: object, fields: Iterable[str], where: KeyPath) -> Node:
        """A call of the value's class with the named attributes as keywords."""
        keywords = {name: self.argument(getattr(value, name), where.attribute(name)) for name in fields}
        return tree.call(self.convert(type(value), where), keywords=keywords)

    def imported(self, module: str, name: str) -> Imported:
        self.modules.add(module)
        return Imported(module, name)

    def shared(self, value: object, hint: str, build: Callable[[], Node]) -> Shared:
        """The one node of ``value``, built at its first use."""
        if id(value) in self._shared:
            self._shared[id(value)][1].uses += 1
        else:
            self._shared[id(value)] = value, Shared(build(), hint)  # holding the value keeps its id unique
        return self._shared[id(value)][1]

    def _handler_for(self, cls: type) -> Handler | None:
        if cls not in self._handlers:
            self._handlers[cls] = next(filter(None, (rule(cls) for rule in self._rules)), None)
        return self._handlers[cls]


def qualified_name(cls: type) -> str:
    return cls.__qualname__ if cls.__module__ == "builtins" else f"{cls.__module__}.{cls.__qualname__}"


def require_storable(value: object, where: KeyPath) -> None:
    """Refuse a value that the manager could not search for paths or hand to a worker."""
    try:
        extract_paths(value)
        pickle.dumps(value)
    except Exception as error:
        raise refusal(
            where,
            f"this {qualified_name(type(value))} cannot be stored with a job ({error}). "
            "Use plain values, and functions defined at the top level of a module.",
        ) from None
