"""The statements of a file, with the global names that each binds and needs."""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

from serialization import tree
from serialization.errors import KeyPath
from serialization.source import scopes
from serialization.tree import Need, Node

# Code that uses one of these may define names that cannot be seen in its text.
_BACK_DOORS = frozenset({"__builtins__", "builtins", "exec", "globals"})
_BACK_DOORS_AT_TOP_LEVEL = _BACK_DOORS | {"config", "get_global_config", "locals", "setattr", "vars"}
_CONDITIONAL = (ast.If, ast.Try, ast.TryStar, ast.For, ast.While, ast.With, ast.Match)


@dataclass(eq=False)
class Assignment:
    name: str
    value: Node
    is_setting: bool = False  # then no other statement between prolog and epilog has its name

    @property
    def binds(self) -> set[str]:
        return {self.name}

    @functools.cached_property
    def needs(self) -> list[Need]:
        return list(tree.needs_of(self.value))

    @property
    def reads(self) -> set[str]:
        return {need.name for need in self.needs if not need.when_called}

    @property
    def may_bind_anything(self) -> bool:
        return any(need.name in _BACK_DOORS for need in self.needs)


@dataclass(eq=False)
class Verbatim:
    """The user's own statements. `text` is None while it has not been read."""

    text: str | None
    where: KeyPath

    @functools.cached_property
    def parsed(self) -> list[ast.stmt] | SyntaxError:
        try:
            return ast.parse(self.text or "").body
        except (SyntaxError, ValueError) as error:
            return error if isinstance(error, SyntaxError) else SyntaxError(str(error))

    @functools.cached_property
    def binds(self) -> set[str]:
        declared = (name for node in self._nodes() if isinstance(node, ast.Global) for name in node.names)
        return scopes.bound_by(self.statements).union(declared)

    @functools.cached_property
    def needs(self) -> list[Need]:
        """Only what is sure to be looked up. A function or a branch with an unknown name may never run."""
        uses = scopes.outer_uses(part for part in self.statements if not isinstance(part, _CONDITIONAL))
        return [
            Need(use.node.id, self.where, False)
            for use in uses
            if not use.when_called and use.node.id not in self.binds
        ]

    @functools.cached_property
    def reads(self) -> set[str]:
        updated = (node.target for node in self.statements if isinstance(node, ast.AugAssign))
        names = [use.node for use in scopes.outer_uses(self.statements) if not use.when_called]
        return {node.id for node in (*names, *updated) if isinstance(node, ast.Name)}

    @functools.cached_property
    def may_bind_anything(self) -> bool:
        if self.text is None or not self.is_complete or "*" in self.binds:
            return True
        anywhere = {node.id for node in self._nodes() if isinstance(node, ast.Name)}
        return bool(self.reads & _BACK_DOORS_AT_TOP_LEVEL or anywhere & _BACK_DOORS)

    @property
    def is_complete(self) -> bool:
        return not isinstance(self.parsed, SyntaxError)

    @property
    def statements(self) -> list[ast.stmt]:
        return [] if isinstance(self.parsed, SyntaxError) else self.parsed

    def _nodes(self) -> Iterator[ast.AST]:
        return (node for statement in self.statements for node in ast.walk(statement))


Statement: TypeAlias = Assignment | Verbatim
