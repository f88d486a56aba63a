"""Walk a value and turn it into a tree, with one handler for each kind of value."""

from __future__ import annotations

import enum
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from serialization import tree
from serialization.errors import KeyPath, refusal
from serialization.portable.stand_ins import Closures
from serialization.tree import Imported, Node, Shared

Handler: TypeAlias = "Callable[[Any, Converter, KeyPath], Node]"
# Takes a class and returns the handler of its instances, or None. It need not import the classes it knows.
Rule: TypeAlias = "Callable[[type], Handler | None]"
# Gives the source text for a delayed value that no job has computed yet.
Unknown: TypeAlias = "Callable[[KeyPath], str]"

MAX_DEPTH = 80  # Python's parser gives up at 200 open brackets, and a level of ours may open two


class Style(enum.Flag):
    """Liberties that may be taken with a setting, but not with what the user's code will be handed."""

    SORT_DICTS = enum.auto()
    CACHE_FILES = enum.auto()
    OWN_CONTAINERS = enum.auto()  # lists and dicts are copied, not shared


EXACT = Style(0)


@dataclass(frozen=True, kw_only=True)
class Mode:
    dry: bool = False  # only prove that the values can be written: read no delayed value and no file
    unknown: Unknown | None = None
    avoid_recipes: bool = False  # write out the functions of modules that need the manager, in place of importing them


class Converter:
    """Converts the values of one file, so that they can share objects."""

    def __init__(self, rules: Iterable[Rule], mode: Mode) -> None:
        self.mode = mode
        self.style = EXACT
        self.is_inside_code = False  # which is evaluated anew each time, and may have local names
        self.closures = Closures()
        self.modules: set[str] = set()  # that the file must be able to import
        self.avoided_modules: set[str] = set()
        self.reserved: set[str] = set()  # names that the file must leave to the user's code
        self.defined_names: set[str] | None = set()  # by prolog and epilog; None while a part of them is unread
        self.has_cycles = False
        self._rules = tuple(rules)
        self._handlers: dict[type, Handler] = {}
        self._depth = 0
        self._open: set[Shared] = set()
        self._open_copies: dict[int, Shared] = {}
        self._shared: dict[int, tuple[object, Shared, Style]] = {}

    def convert(self, value: object, where: KeyPath) -> Node:
        if (cls := type(value)) not in self._handlers:
            self._handlers[cls] = next(filter(None, (rule(cls) for rule in self._rules)))
        if self._depth >= MAX_DEPTH:
            raise refusal(where, f"values can be nested at most {MAX_DEPTH} deep.")
        self._depth += 1
        try:
            return self._handlers[cls](value, self, where)
        finally:
            self._depth -= 1

    def styled(self, value: object, where: KeyPath, style: Style) -> Node:
        outer, self.style = self.style, style
        try:
            return self.convert(value, where)
        finally:
            self.style = outer

    def argument(self, value: object, where: KeyPath) -> Node:
        """Convert what the user's code will be called with. There the order of a dict may matter, so it stays."""
        return self.styled(value, where, EXACT)

    def keywords(self, values: Mapping[str, object], where: KeyPath) -> dict[str, Node]:
        for name in values:
            if not isinstance(name, str):
                raise refusal(where.item(name), "the name of an argument must be a string.")
        return {name: self.argument(value, where.item(name)) for name, value in values.items()}

    def attributes(self, values: Mapping[str, object], where: KeyPath) -> dict[str, Node]:
        return {name: self.argument(value, where.attribute(name)) for name, value in values.items()}

    def imported(self, module: str, name: str = "", alias: str = "") -> Imported:
        self.modules.add(module)
        return Imported(module, name, alias)

    def shared(self, value: object, hint: str, build: Callable[[Shared], None]) -> Shared:
        """The one node of `value`, which `build` fills in. Where two uses differ in style, the more exact one wins."""
        if Style.OWN_CONTAINERS in self.style and type(value) in (dict, list, set, tuple):
            return self._copied(value, hint, build)
        _, node, style = self._shared.get(id(value)) or (None, Shared(hint), None)
        self.has_cycles |= node in self._open
        if style is None or style not in self.style:
            outer, self.style = self.style, self.style if style is None else self.style & style
            self._shared[id(value)] = value, node, self.style  # holding the value keeps its id unique
            self._open.add(node)
            build(node)
            self._open.discard(node)
            self.style = outer
        return node

    def _copied(self, value: object, hint: str, build: Callable[[Shared], None]) -> Shared:
        if id(value) in self._open_copies:
            self.has_cycles = True
            return self._open_copies[id(value)]
        node = self._open_copies[id(value)] = Shared(hint)
        build(node)
        return self._open_copies.pop(id(value))

    def expression(self, value: object, hint: str, build: Callable[[], Node], *, is_mutable: bool = True) -> Shared:
        """The same for an object that one expression makes."""

        def fill(node: Shared) -> None:
            node.value = build()
            node.has_identity = is_mutable or not tree.is_constant(node.value)

        return self.shared(value, hint, fill)

    def construct(self, value: object, keywords: Mapping[str, object], where: KeyPath) -> Node:
        """A call of the value's class."""
        return tree.call(self.convert(type(value), where), keywords=self.attributes(keywords, where))


def hint_for(name: str) -> str:
    """`_conformer_config` for `ConformerConfig`."""
    return "_" + re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower().strip("_")
