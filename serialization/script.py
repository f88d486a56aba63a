"""Collect the statements of one generated file: prolog, settings, epilog."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from serialization import snippets, tree
from serialization.converter import EXACT, Converter, Mode, Style
from serialization.errors import KeyPath, SerializationError, qualified_name, refusal
from serialization.handlers import STANDARD_RULES
from serialization.handlers.delayed import can_be_read, read
from serialization.handlers.imports import original_name
from serialization.portable.locating import locate
from serialization.portable.stand_ins import Closure, is_closure
from serialization.printing.order import in_running_order, require_defined
from serialization.printing.printer import Printer, search_path_lines
from serialization.printing.statements import Assignment, Statement, Verbatim
from serialization.search_path import search_path_for
from serialization.source import editing, scopes
from sisyphus import tk
from sisyphus.delayed_ops import DelayedBase

EPILOG = KeyPath("python_epilog")
_ONLY_CODE = "A prolog or epilog holds strings, functions, classes and serializer objects; values belong in the config."


class Setting(NamedTuple):
    name: str
    value: object
    where: KeyPath
    style: Style = EXACT


def settings_of(config: Mapping[Any, object], post_config: Mapping[Any, object]) -> list[Setting]:
    settings = []
    for where, values in ((KeyPath("config"), config), (KeyPath("post_config"), post_config)):
        for name, value in values.items():
            if not isinstance(name, str):
                raise refusal(where.item(name), "the name of a setting must be a string.")
            if values is config and name in post_config:
                raise refusal(where.item(name), "this key is also in post_config, or set by the job. Keep only one.")
            settings.append(Setting(name, value, where.item(name)))
    return settings


class Script:
    """A Python file in the making: first the prolog, then the settings with the epilog.

    A dry script refuses what a real one would, but waits for no job, so its text is of no use.
    """

    def __init__(self, mode: Mode | None = None) -> None:
        self.converter = Converter(STANDARD_RULES, mode or Mode())
        self._prolog: list[Statement] = []
        self._settings: list[Assignment] = []
        self._epilog: list[Statement] = []
        self._code = self._prolog  # where the next statement goes
        self._folders: list[str] = []

    def add_settings(self, settings: Iterable[Setting], epilog: object = None) -> None:
        """Assign each value to its name. No name may come twice."""
        self._code = self._epilog
        self.add_code(epilog, EPILOG)
        code = [*self._prolog, *self._epilog]
        is_unread = any(isinstance(part, Verbatim) and part.text is None for part in code)
        self.converter.defined_names = None if is_unread else {name for part in code for name in part.binds}
        # An epilog that changes a part of one setting must not change another setting that shares that part.
        words = snippets.names_in("\n".join(part.text or "" for part in self._epilog if isinstance(part, Verbatim)))
        for name, value, where, style in settings:
            node = self.converter.styled(value, where, style | (Style.OWN_CONTAINERS if name in words else EXACT))
            self._settings.append(Assignment(name, node, is_setting=True))

    def add_code(self, code: object, where: KeyPath) -> None:
        """Add a whole prolog or epilog. Its syntax is checked as one, since its parts need not be complete."""
        self.add_part(code, where)
        texts = [part.text if isinstance(part, Verbatim) else "pass" for part in self._code]
        if None not in texts and isinstance(error := Verbatim("\n".join(map(str, texts)), where).parsed, SyntaxError):
            raise refusal(where, f"{(error.text or '').strip()!r:.300} is not valid Python ({error.msg}).")

    def add_part(self, code: Any, where: KeyPath) -> None:
        if isinstance(code, str):
            self._add_text(code, where)
        elif kind := original_name(type(code)):
            self._add_original(code, kind, where)
        elif isinstance(code, dict) and "class" in code:
            raise refusal(where, f"this dict describes a dataset or an optimizer, and is not code. {_ONLY_CODE}")
        elif isinstance(code, list | tuple | dict):
            for key, part in code.items() if isinstance(code, dict) else enumerate(code):
                self.add_part(part, where.item(key))
        elif isinstance(code, Closure) or is_closure(code):
            self._add_closure(code, where)
        elif inspect.isfunction(code) or inspect.isclass(code):
            locate(code, where)  # the worker gets it by name, and reads its source there
            self._add_text(editing.dedented(snippets.source_of(code, where)), where)
        elif getattr(code, "emits_itself", False):
            code.emit(self, where)
        elif isinstance(code, tk.Path):
            raise refusal(where, f"the name of a file is not code; CodeFromFile pastes its text. {_ONLY_CODE}")
        elif isinstance(code, DelayedBase):
            self._add_delayed(code, where)
        elif code is not None:
            raise refusal(where, f"a {qualified_name(type(code))} is not code. {_ONLY_CODE}")

    def add_import(self, reference: Any, where: KeyPath) -> None:
        self._code.append(
            Assignment(reference.import_as or reference.object_name, self.converter.convert(reference, where))
        )

    def search_first(self, folder: object, where: KeyPath) -> None:
        """Put a folder, perhaps a delayed one, first on the file's ``sys.path``."""
        self.converter.convert(folder, where)
        if not self.converter.mode.dry:
            self._folders.insert(0, str(snippets.resolved(folder)))

    def verify(self) -> None:
        """Refuse now what printing would."""
        statements = self._statements()
        if self.converter.has_cycles:
            Printer(statements, ()).text("")

    def require_defined_names(self, given: Collection[str] = ()) -> None:
        require_defined(self._statements(), given)

    def fragment(self) -> str:
        """The statements alone, for a file that somebody else assembles."""
        printer = Printer(self._statements(), self.converter.reserved, private=True)
        return printer.text(search_path_lines(self._folders, []))

    def text(self, *, inlining: bool = True, known_modules: Collection[str] = ()) -> str:
        """The whole file, which finds the modules that it names by itself."""
        first, last = search_path_for(name for name in self._modules() if name.partition(".")[0] not in known_modules)
        printer = Printer(self._statements(), self.converter.reserved, inlining=inlining)
        return printer.text(search_path_lines(self._folders + first, last))

    def _statements(self) -> Sequence[Statement]:
        return in_running_order(self._prolog, self._settings, self._epilog)

    def _modules(self) -> set[str]:
        texts = (part for part in (*self._prolog, *self._epilog) if isinstance(part, Verbatim))
        return self.converter.modules.union(*(scopes.imported_modules(part.statements) for part in texts))

    def _add_text(self, text: str, where: KeyPath) -> None:
        if not text.strip():
            return
        self.converter.reserved |= snippets.names_in(text)
        last = self._code[-1] if self._code else None
        if isinstance(last, Verbatim) and last.text and not (last.is_complete and Verbatim(text, where).is_complete):
            self._code[-1] = Verbatim(f"{last.text}\n{text}", last.where)
        else:
            self._code.append(Verbatim(text, where))

    def _add_original(self, code: Any, kind: str, where: KeyPath) -> None:
        """One of i6_core's objects. Written as ours, it takes all values and can be checked early."""
        match kind:
            case "Collection":
                self.add_part(code.serializer_objects, where.attribute("serializer_objects"))
            case "Import" | "PartialImport" | "CallImport":
                self.add_import(code, where)
            case "ExternalImport":
                self.search_first(code.import_path, where.attribute("import_path"))
            case "NonhashedCode" | "CodeFromFunction" | "ExplicitHash":
                self.add_part(code.get(), where)
            case _:
                self._add_delayed(code, where)

    def _add_closure(self, function: Any, where: KeyPath) -> None:
        name = function.name if isinstance(function, Closure) else function.__name__
        if not tree.is_name(name) and not tree.is_name(name := where.step):
            raise refusal(where, 'a lambda has no name to be defined under. Use def, or {"name": lambda ...}.')
        self._code.append(Assignment(str(name), self.converter.convert(function, where)))

    def _add_delayed(self, code: DelayedBase, where: KeyPath) -> None:
        if can_be_read(code, self.converter, where):
            self.add_part(snippets.resolved(read(code, self.converter, where)), where)
        else:
            if unknown := self.converter.mode.unknown:
                self._code.append(Verbatim(unknown(where), where))
            self._code.append(Verbatim(None, where))


def self_contained(build: Callable[[Mode], Script], mode: Mode) -> Script:
    """The script that needs no module of the manager's, if there is one.

    A function in a recipe that imports Sisyphus is written out. That must do for all that comes from its module:
    a copy beside the imported original would have globals of its own.
    """
    try:
        script = build(replace(mode, avoid_recipes=True))
        if script.converter.avoided_modules.isdisjoint(script._modules()):
            return script
    except SerializationError:
        pass  # if the values are at fault, they will be again
    return build(mode)
