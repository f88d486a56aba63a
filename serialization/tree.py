"""The small expression tree that stands between objects and text."""

from __future__ import annotations

import keyword
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from serialization.errors import KeyPath


@dataclass(frozen=True, slots=True)
class Atom:
    """Text that is never broken or re-indented."""

    text: str


@dataclass(frozen=True, slots=True)
class Chain:
    """Parts with nothing between them, as in ``key: value`` or ``f(x)``."""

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
    """A name in another module, or without a name the module. Its local name is chosen once the whole file is known."""

    module: str
    name: str = ""
    alias: str = field(default="", compare=False)  # the name that the user's code has for a module


class Need(NamedTuple):
    """A global name that the user's code counts on: as the file is loaded, or only `when_called`."""

    name: str
    where: KeyPath
    when_called: bool


@dataclass(frozen=True, slots=True)
class Code:
    """The user's own text. `needs` covers all code inside it."""

    content: Node
    needs: Sequence[Need]


@dataclass(frozen=True, slots=True)
class Body:
    """The statements of a function. `render` takes the name that the file has for each of `outer`."""

    outer: Mapping[str, Imported | Shared]
    render: Callable[[Mapping[str, str]], str]
    needs: Sequence[Need]  # the names that it uses besides


@dataclass(frozen=True, slots=True)
class Function:
    """A `def`, which can only be the `start` of a `Shared`."""

    keyword: str
    parameters: Sequence[Node]
    body: Node
    imports: Sequence[Imported] = ()  # that only have to happen


@dataclass(eq=False, slots=True)
class Shared:
    """One object, however often it is used. Where it needs a variable, that is named after `hint`.

    `value` makes it in one expression. Without one, or inside a cycle, `start` makes it and `steps` complete it.
    """

    hint: str
    value: Node | None = None
    start: Node | None = None
    steps: Sequence[Node] = ()  # statements, in which THIS stands for the object
    has_identity: bool = True


Node: TypeAlias = Atom | Chain | Group | Imported | Code | Body | Function | Shared

THIS = Atom("<this>")
NOT_YET_KNOWN = Atom("...")


def children(node: Node) -> Iterable[Node]:
    match node:
        case Chain(parts) | Group(items=parts):
            return parts
        case Code(content):
            return (content,)
        case Body(outer):
            return outer.values()
        case Function(_, parameters, body):
            return (*parameters, body)
        case Shared(_, value, start, steps):
            return (value,) if value else filter(None, (start, *steps))
    return ()


def is_constant(node: Node) -> bool:
    """Whether writing it twice does no harm."""
    if isinstance(node, Shared):
        return not node.has_identity
    return not isinstance(node, Code) and all(map(is_constant, children(node)))


def needs_of(root: Node) -> Iterator[Need]:
    pending, seen = [root], set()
    for node in pending:
        if isinstance(node, Code):
            yield from node.needs
        elif type(node) is not Atom and id(node) not in seen:
            seen.add(id(node))
            yield from node.needs if isinstance(node, Body) else ()
            pending += children(node)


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


def method_call(owner: Node, name: str, *args: Node) -> Node:
    return call(attribute(owner, name), args)


def builtin(name: str) -> Imported:
    return Imported("builtins", name)
