"""A path or variable that a closure captures arrives as its value, and the closure's code has to fit that."""

from __future__ import annotations

import ast
import os
from collections.abc import Callable, Iterable, Iterator

from serialization.errors import KeyPath, refusal
from serialization.portable.forms import paths_in
from serialization.portable.stand_ins import Closure
from serialization.source import editing
from sisyphus.delayed_ops import DelayedBase

_GETTERS = ("get", "get_path", "get_cached_path")
_UNKNOWN = object()


def require_string_methods(closure: Closure, statements: list[ast.stmt], where: KeyPath) -> None:
    uses = set(closure.source.outer_uses(statements))
    for node in (part for statement in statements for part in ast.walk(statement)):
        match node:
            case ast.Attribute(ast.Name(name) as owner, member) if owner in uses and member not in _GETTERS:
                value = closure.captured.get(name)
                if isinstance(value, os.PathLike) and hasattr(value, "_sis_hash") and not hasattr("", member):
                    raise refusal(where.variable(name), f"this path will be a string, which has no {member}.")


def without_getters(closure: Closure, where: KeyPath) -> str:
    """The closure's body, in which `path.get_path()` has become `path`."""
    values = closure.captured | closure.defaults
    holders = {name for name, value in values.items() if isinstance(value, DelayedBase) or paths_in(value, where)}

    def edits(statements: list[ast.stmt]) -> Iterator[tuple[ast.expr, str]]:
        uses = closure.source.outer_uses(statements)
        captured: dict[ast.expr, object] = {use: closure.captured[use.id] for use in uses if use.id in closure.captured}

        def is_delayed(owner: ast.expr, getter: str) -> bool:
            root = _root(owner)
            may_be = getattr(root, "id", None) in holders
            # Only the run knows what a local name or a call gives. Too many objects have a `get()` to guess at that.
            if root not in captured or any(isinstance(part, ast.Call) for part in ast.walk(owner)):
                return may_be or getter != "get"
            value = _value_of(owner, captured[root])
            return may_be and (value is _UNKNOWN or isinstance(value, DelayedBase))

        return _unwrappings(statements, is_delayed)

    return editing.edited(closure.source.body, edits) if holders else closure.source.body


def _unwrappings(
    nodes: Iterable[ast.AST], is_delayed: Callable[[ast.expr, str], bool]
) -> Iterator[tuple[ast.expr, str]]:
    for node in nodes:
        match node:
            case ast.Call(ast.Attribute(ast.Name() | ast.Attribute() | ast.Subscript() as owner, getter), [], []):
                if getter in _GETTERS and is_delayed(owner, getter):
                    yield node, ast.unparse(owner)
                    continue
        yield from _unwrappings(ast.iter_child_nodes(node), is_delayed)


def _root(node: ast.expr) -> ast.expr:
    """`a` of `a.b(1)[2]`."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node


def _value_of(node: ast.expr, root_value: object) -> object:
    """Of a chain of plain attributes. None of the user's code is run to find it."""
    if isinstance(node, ast.Attribute):
        return getattr(_value_of(node.value, root_value), "__dict__", {}).get(node.attr, _UNKNOWN)
    return root_value if isinstance(node, ast.Name) else _UNKNOWN
