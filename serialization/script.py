"""Collect the statements of one generated file: prolog, assignments, epilog."""

from __future__ import annotations

import inspect
from collections.abc import Iterable
from typing import Any

from serialization import snippets
from serialization.converter import Converter, Rule, Unknown, qualified_name, require_storable
from serialization.errors import KeyPath, refusal
from serialization.printer import Assignment, Printer, Section, Verbatim, search_path_lines
from serialization.search_path import search_path_for
from serialization.tree import Node
from serialization.values import is_unknown, locate, standard_rule
from sisyphus.delayed_ops import DelayedBase


class Script:
    """A Python file in the making. ``rules`` add handlers, and come before the standard ones.

    A dry script refuses what a real one would, but reads no delayed value, so its text is of no use.
    """

    def __init__(self, rules: Iterable[Rule] = (), *, dry: bool = False, unknown: Unknown | None = None) -> None:
        self.converter = Converter([*rules, standard_rule], dry=dry, unknown=unknown)
        self._sections = [Section([])]
        self._folders: list[str] = []
        self._has_unread_code = False

    def add_settings(self, entries: Iterable[tuple[str, object, KeyPath]], *, sort_dicts: bool = False) -> None:
        """Assign each value to its name. No name may come twice."""
        self.converter.sort_dicts = sort_dicts
        statements = [Assignment(name, self.converter.convert(value, where)) for name, value, where in entries]
        self.converter.sort_dicts = False
        self._sections += [Section(list(statements), in_any_order=True), Section([])]

    def add_code(self, code: object, where: KeyPath) -> None:
        """Add a whole prolog or epilog. Its syntax is checked as one, since its parts need not be complete."""
        self._sections.append(Section([]))
        self._has_unread_code = False
        self.add_part(code, where)
        if not self._has_unread_code:
            lines = (part.text if isinstance(part, Verbatim) else "pass" for part in self._sections[-1].statements)
            snippets.require_statements("\n".join(lines), where)

    def add_part(self, code: Any, where: KeyPath) -> None:
        if isinstance(code, str):
            self._add_text(code)
        elif isinstance(code, list | tuple | dict):
            for key, part in code.items() if isinstance(code, dict) else enumerate(code):
                self.add_part(part, where.item(key))
        elif inspect.isfunction(code) or inspect.isclass(code):
            locate(code, where)  # the worker gets it by name, and reads its source there
            self._add_text(snippets.dedented(snippets.source_of(code, where)))
        elif getattr(code, "emits_itself", False):
            code.emit(self, where)
        elif isinstance(code, DelayedBase):
            self._add_delayed(code, where)
        elif code is not None:
            raise refusal(
                where,
                f"a {qualified_name(type(code))} is not code. A prolog or epilog holds strings, functions, classes "
                "and serializer objects; values belong in the config.",
            )

    def assign(self, name: str, value: Node) -> None:
        self._sections[-1].statements.append(Assignment(name, value))

    def search_first(self, folder: object, where: KeyPath) -> None:
        """Put a folder, perhaps a delayed one, first on the file's ``sys.path``."""
        self.converter.convert(folder, where)
        if not self.converter.dry:
            self._folders.insert(0, str(snippets.resolved(folder)))

    def fragment(self) -> str:
        """The statements alone, for a file that somebody else assembles."""
        printer = Printer(self._sections, self.converter.user_code, private=True)
        return printer.text(search_path_lines(self._folders, []))

    def text(self) -> str:
        """The whole file, which finds the modules that it names by itself."""
        modules = self.converter.modules.union(*map(snippets.packages_imported_by, self.converter.user_code))
        first, last = search_path_for(modules)
        return Printer(self._sections, self.converter.user_code).text(search_path_lines(self._folders + first, last))

    def _add_text(self, text: str) -> None:
        if text.strip():
            self.converter.user_code.append(text)
            self._sections[-1].statements.append(Verbatim(text))

    def _add_delayed(self, code: DelayedBase, where: KeyPath) -> None:
        if self.converter.dry:
            require_storable(code, where)
        if self.converter.dry and not getattr(code, "is_constant", False):
            self._has_unread_code = True
        elif self.converter.unknown and is_unknown(code):
            self._has_unread_code = True
            self._add_text(self.converter.unknown(where))
        else:
            self.add_part(snippets.resolved(code), where)
