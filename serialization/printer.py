"""Print statements: choose names, place imports and shared variables before their first use, lay out the rest."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from serialization import snippets, tree
from serialization.layout import lay_out
from serialization.names import Imports, Names, import_clause
from serialization.tree import Atom, Chain, Group, Imported, Node, Shared

_FUTURE_IMPORT = re.compile(r"^from __future__ import [\w, ]+$\n?", re.MULTILINE)


@dataclass(frozen=True)
class Verbatim:
    text: str


@dataclass(frozen=True)
class Assignment:
    name: str
    value: Node


@dataclass(frozen=True)
class Section:
    """Statements that belong together. If none overrides another, they may be rearranged for the reader."""

    statements: list[Verbatim | Assignment]
    in_any_order: bool = False


class Printer:
    """Prints one file. A ``private`` one starts all names of its own with an underscore."""

    def __init__(self, sections: Sequence[Section], user_code: Iterable[str], *, private: bool = False) -> None:
        self._sections = sections
        assigned = [part.name for section in sections for part in section.statements if isinstance(part, Assignment)]
        self._names = Names(assigned=assigned, mentioned=snippets.names_in("\n".join(user_code)), private=private)
        self._imports = Imports(self._names)
        self._preferred: dict[Shared, str] = {}
        self._variables: dict[Shared, str] = {}
        self._lines: list[str] = []
        self._future_imports: list[str] = []

    def text(self, preamble: str) -> str:
        paragraphs = [paragraph for section in self._sections for paragraph in self._paragraphs(section)]
        text = "\n\n".join(filter(None, ["\n".join(self._future_imports), preamble, *paragraphs]))
        return text + "\n" if text else ""

    def _paragraphs(self, section: Section) -> Iterator[str]:
        # The user's code may prepare for an import, so none moves up across it.
        for _, run in itertools.groupby(section.statements, key=type):
            statements = list(run)
            if texts := [part.text for part in statements if isinstance(part, Verbatim)]:
                yield self._without_future_imports("\n".join(texts)).strip("\n")
            else:
                self._assign_all([part for part in statements if isinstance(part, Assignment)], section.in_any_order)
                yield self._imports.take_lines()
                yield "\n".join(self._lines)
                self._lines.clear()

    def _without_future_imports(self, code: str) -> str:
        """Those must open the file."""
        self._future_imports += map(str.strip, _FUTURE_IMPORT.findall(code))
        return _FUTURE_IMPORT.sub("", code)

    def _assign_all(self, assignments: list[Assignment], in_any_order: bool) -> None:
        for part in assignments:
            if in_any_order and isinstance(part.value, Shared) and tree.is_name(part.name):
                self._preferred.setdefault(part.value, part.name)
        for part in assignments:
            if not isinstance(part.value, Imported) or not tree.is_name(part.name):
                self._assign(part.name, self._named(part.value))
            elif in_any_order:
                self._imports.bind(part.value, part.name)
            else:
                self._lines.append(f"from {part.value.module} import {import_clause(part.value, part.name)}")

    def _assign(self, name: str, value: Node) -> None:
        if tree.is_name(name):
            target = name
        else:
            target = f"{self._imports.local_name(Imported('builtins', 'globals'))}()[{tree.quoted(name).text}]"
        if value != Atom(name) or name not in self._variables.values():  # else defined at an earlier use
            self._lines.append(lay_out(Chain([Atom(f"{target} = "), value])))

    def _named(self, node: Node) -> Node:
        """``node`` with names in place of imported and shared objects, which get defined on the way."""
        match node:
            case Chain(parts):
                return Chain([self._named(part) for part in parts])
            case Group(items=items):
                return replace(node, items=[self._named(item) for item in items])
            case Imported():
                return Atom(self._imports.local_name(node))
            case Shared(value, uses=1):
                return self._named(value)
            case Shared(value, hint):
                if node not in self._variables:
                    self._variables[node] = self._preferred.get(node) or self._names.fresh(hint)
                    self._assign(self._variables[node], self._named(value))
                return Atom(self._variables[node])
        return node


def search_path_lines(first: Sequence[str], last: Sequence[str]) -> str:
    lines = [f"sys.path.insert(0, {tree.quoted(folder).text})" for folder in reversed(first)]
    lines += [f"sys.path.append({tree.quoted(folder).text})" for folder in last]
    return "\n".join(["import sys", "", *lines]) if lines else ""
