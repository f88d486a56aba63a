"""The small expression tree that stands between objects and text."""

from __future__ import annotations

import keyword
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True, slots=True)
class Atom:
    """Text that is never broken or re-indented."""

    text: str


@dataclass(frozen=True, slots=True)
class Chain:
    """Parts with nothing between them, as in ``key: value`` or ``f(x)``. Only the last may span lines."""

    parts: Sequence[Node]


@dataclass(frozen=True, slots=True)
class Group:
    """Comma-separated items between two brackets."""

    opening: str
    items: Sequence[Node]
    closing: str
    is_tuple: bool = False


@dataclass(frozen=True, slots=True)
class Imported:
    """A name in another module. Its local name is chosen once the whole file is known."""

    module: str
    name: str


@dataclass(eq=False, slots=True)
class Shared:
    """An object whose identity matters. It gets a variable, named after ``hint``, if it is used twice."""

    value: Node
    hint: str
    uses: int = 1


Node: TypeAlias = Atom | Chain | Group | Imported | Shared


def is_name(text: object) -> bool:
    """Whether source code can use ``text`` as a name. Python normalises non-ASCII names, so those do not count."""
    return isinstance(text, str) and text.isascii() and text.isidentifier() and not keyword.iskeyword(text)


def quoted(text: str | bytes) -> Atom:
    """A literal in double quotes, unless those would need escaping."""
    literal = repr(text)
    if '"' not in literal:
        literal = literal.replace("'", '"')
    return Atom(literal)


def attribute(owner: Node, name: str) -> Node:
    return Chain([owner, Atom(f".{name}")])


def mapping(entries: Sequence[tuple[Node, Node]]) -> Node:
    return Group("{", [Chain([key, Atom(": "), value]) for key, value in entries], "}")


def call(function: Node, args: Sequence[Node] = (), keywords: Mapping[str, Node] | None = None) -> Node:
    keywords = keywords or {}
    if all(map(is_name, keywords)):
        named = [Chain([Atom(f"{name}="), value]) for name, value in keywords.items()]
    else:
        named = [Chain([Atom("**"), mapping([(quoted(name), value) for name, value in keywords.items()])])]
    return Chain([function, Group("(", [*args, *named], ")")])
