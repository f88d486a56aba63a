"""Print statements: choose names, place imports and variables before their first use, lay out the rest."""

from __future__ import annotations

import ast
import functools
import io
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from serialization import tree
from serialization.errors import KeyPath, refusal
from serialization.printing.census import Census
from serialization.printing.layout import INDENT, lay_out
from serialization.printing.names import Imports, Names, import_statement
from serialization.printing.statements import Assignment, Statement, Verbatim
from serialization.source import editing
from serialization.tree import THIS, Atom, Body, Chain, Code, Function, Group, Imported, Node, Shared


class Printer:
    """Prints one file, leaving the `reserved` names alone.

    A `private` one starts all names of its own with an underscore. Without `inlining`, each object gets a variable.
    """

    def __init__(
        self, statements: Sequence[Statement], reserved: Iterable[str], *, private: bool = False, inlining: bool = True
    ) -> None:
        self._statements = statements
        self._inlining = inlining
        self._bindings = Counter(name for statement in statements for name in statement.binds)
        self._names = Names(assigned=self._bindings, mentioned=reserved, private=private)
        self._imports = Imports(self._names)
        self._census = Census(part.value for part in statements if isinstance(part, Assignment))
        self._variables: dict[Shared, str] = {}
        self._begun: set[Shared] = set()
        self._unborn: list[Shared] = []  # whose first statement is being put together
        self._postponed: defaultdict[Shared, list[Callable[[], object]]] = defaultdict(list)
        self._lines: list[str] = []
        self._future_imports: list[str] = []

    def text(self, preamble: str) -> str:
        paragraphs = list(self._paragraphs())
        text = "\n\n".join(filter(None, ["\n".join(self._future_imports), preamble, *paragraphs]))
        return text + "\n" if text else ""

    def _paragraphs(self) -> Iterator[str]:
        # The prolog may prepare for an import, so none moves up across it.
        for _, run in itertools.groupby(self._statements, key=lambda part: getattr(part, "is_setting", None)):
            statements = list(run)
            if texts := [self._without_future_imports(part) for part in statements if isinstance(part, Verbatim)]:
                yield "\n".join(texts).strip("\n")
            else:
                self._assign_all([part for part in statements if isinstance(part, Assignment)])
                yield self._imports.take_lines()
                yield "".join(_spaced(self._lines))
                self._lines.clear()

    def _without_future_imports(self, code: Verbatim) -> str:
        """Those must open the file."""
        found = [part for part in code.statements if isinstance(part, ast.ImportFrom) and part.module == "__future__"]
        self._future_imports += map(ast.unparse, found)
        if not found:
            return code.text or ""
        moved = {number for part in found for number in range(part.lineno, (part.end_lineno or 0) + 1)}
        text = "".join(line for number, line in enumerate(io.StringIO(code.text), 1) if number not in moved)
        return editing.faithful([text], [part for part in code.statements if part not in found])

    def _assign_all(self, assignments: list[Assignment]) -> None:
        # A name that is bound just once may be bound early, and may stand for its object elsewhere.
        movable = [part for part in assignments if self._bindings[part.name] == 1 and tree.is_name(part.name)]
        for part in movable:
            if isinstance(part.value, Shared) and part.value not in self._census.captured:
                self._variables.setdefault(part.value, part.name)
        for part in assignments:
            if not isinstance(part.value, Imported) or not tree.is_name(part.name):
                self._assign(part.name, part.value)
            elif part.is_setting and part in movable:
                self._imports.bind(part.value, part.name)
            else:
                self._lines.append(import_statement((part.value, part.name)))

    def _assign(self, name: str, value: Node) -> None:
        if isinstance(value, Shared) and self._variables.get(value) == name:
            self._define(value)
        elif tree.is_name(name):
            self._bind(name, self._named(value))
        else:
            namespace = self._imports.local_name(tree.builtin("globals"))
            self._bind(f"{namespace}()[{tree.quoted(name).text}]", self._named(value))

    def _bind(self, target: str, value: Node) -> None:
        if isinstance(value, Function):
            header = lay_out(Chain([Atom(f"{value.keyword} {target}"), Group("(", value.parameters, "):")]))
            self._lines.append(f"{header}\n{lay_out(value.body, INDENT)}")
        else:
            self._lines.append(lay_out(Chain([Atom(f"{target} = "), value])))

    def _named(self, node: Node, this: Node = THIS) -> Node:
        """`node` with names in place of imported and shared objects, which get defined on the way."""
        match node:
            case Atom():
                return this if node is THIS else node
            case Chain(parts):
                return Chain([self._named(part, this) for part in parts])
            case Group(opening, items, closing, is_tuple):
                return Group(opening, [self._named(item, this) for item in items], closing, is_tuple)
            case Imported():
                return Atom(self._imports.local_name(node))
            case Code(content):
                return self._named(content)
            case Body(outer, render):
                return Atom(render({name: self._captured(part) for name, part in outer.items()}))
            case Function(_, parameters, body, imports):
                for module in imports:
                    self._imports.local_name(module)
                return replace(node, parameters=[self._named(part) for part in parameters], body=self._named(body))
            case Shared(_, value):
                if value and not self._census.needs_variable(node) and (self._inlining or not node.has_identity):
                    return self._named(value)
                return Atom(self._define(node))

    def _captured(self, node: Imported | Shared) -> str:
        """A function looks its names up when it is called, so in a cycle they can be defined after it."""
        if isinstance(node, Imported):
            return self._imports.local_name(node)
        self._when_possible([node], functools.partial(self._define, node))
        return self._name_of(node)

    def _name_of(self, node: Shared) -> str:
        if node not in self._variables:
            self._variables[node] = self._names.fresh(node.hint)
        return self._variables[node]

    def _define(self, node: Shared) -> str:
        name, is_cyclic = self._name_of(node), node in self._census.cyclic
        if node in self._unborn:
            raise refusal(KeyPath(node.hint.lstrip("_")), "this value is needed to construct itself.")
        if node in self._begun:
            return name
        self._begun.add(node)
        is_stepwise = node.start and (is_cyclic or not node.value)
        first, steps = (node.start, node.steps) if is_stepwise else (node.value, ())
        assert first
        self._unborn.append(node)
        first = self._named(first)
        lines = [] if is_cyclic else self._step_lines(steps, name)  # so that what they need stands before the object
        self._unborn.pop()
        self._bind(name, first)
        self._lines += lines
        if is_cyclic:
            self._when_possible(steps, lambda: self._lines.extend(self._step_lines(steps, name)))
        for action in self._postponed.pop(node, ()):
            action()
        return name

    def _step_lines(self, steps: Sequence[Node], name: str) -> list[str]:
        return [lay_out(self._named(step, Atom(name))) for step in steps]

    def _when_possible(self, parts: Sequence[Node], action: Callable[[], object]) -> None:
        """At once, unless `parts` need an object that is still being put together."""
        if blocker := self._unborn_in(parts):
            self._postponed[blocker].append(functools.partial(self._when_possible, parts, action))
        else:
            action()

    def _unborn_in(self, parts: Iterable[Node]) -> Shared | None:
        pending, seen = list(parts), set()
        for part in pending:
            if not isinstance(part, Shared):
                pending += () if isinstance(part, Body) else tree.children(part)
            elif part in self._unborn:
                return part
            elif part in self._census.cyclic and part not in self._begun and part not in seen:
                seen.add(part)
                pending += filter(None, [part.start or part.value])
        return None


def _spaced(statements: list[str]) -> Iterator[str]:
    """With empty lines around each function."""
    for before, statement in zip(["", *statements], statements, strict=False):
        is_apart = any(text.startswith(("def ", "async def ")) for text in (before, statement))
        yield (("\n\n\n" if is_apart else "\n") if before else "") + statement


def search_path_lines(first: Sequence[str], last: Sequence[str]) -> str:
    lines = [f"sys.path.insert(0, {tree.quoted(folder).text})" for folder in reversed(first)]
    lines += [f"sys.path.append({tree.quoted(folder).text})" for folder in last]
    return "\n".join(["import sys", "", *lines]) if lines else ""
