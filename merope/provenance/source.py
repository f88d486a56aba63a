"""Fingerprints of the source of functions and classes, found by name so that nothing is imported.

Comments, blank lines and line breaks inside brackets do not count, and neither does the Python version.
"""

from __future__ import annotations

import ast
import contextlib
import hashlib
import importlib.util
import io
import os
import sys
import tokenize
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib.machinery import PathFinder

from merope.provenance.references import DEFINITIONS, Code, definitions, references

_UNREADABLE = (OSError, SyntaxError, ValueError, ImportError, tokenize.TokenError)
_LIBRARIES = {*sys.stdlib_module_names, "merope", "sisyphus", "jobs", "serialization", "returnn", "returnn_runtime"}
_LAYOUT = {tokenize.COMMENT, tokenize.NL, tokenize.ENDMARKER}
_STRUCTURE = {tokenize.NEWLINE, tokenize.INDENT, tokenize.DEDENT}


@dataclass(frozen=True)
class Source:
    file: str
    fingerprint: str


class Sources:
    """Reads a file again only once it has changed."""

    def __init__(self) -> None:
        self._files: dict[str, tuple[tuple[int, int], _File]] = {}
        self._paths: dict[str, str | None] = {}

    def find(self, module: str, name: str) -> Source | None:
        """None for what has no Python source. A name that its file does not define stands for the whole file."""
        try:
            if (path := self._path_of(module)) is None:
                return None
            if home := self._read(path).imported_from(name):  # a job that has moved keeps its old module in its id
                path = self._path_of(home) or path
            return Source(path, self._read(path).fingerprint(name))
        except _UNREADABLE:
            return None  # as in the middle of an edit, which is no reason to fail a job

    def with_helpers(self, roots: Iterable[Code]) -> set[Code]:
        """These, and all that they refer to by name in the user's own files."""
        found = set(roots)
        pending = list(found)
        while pending:
            for code in self._references(pending.pop()):
                if code not in found and self._is_defined(code):
                    found.add(code)
                    pending.append(code)
        return found

    def _references(self, code: Code) -> list[Code]:
        with contextlib.suppress(*_UNREADABLE):
            if path := self._own_file(code[0]):
                return self._read(path).references(code)
        return []

    def _is_defined(self, code: Code) -> bool:
        with contextlib.suppress(*_UNREADABLE):
            if path := self._own_file(code[0]):
                return self._read(path).definition(code[1]) is not None
        return False

    def _own_file(self, module: str) -> str | None:
        path = None if module.partition(".")[0] in _LIBRARIES else self._path_of(module)
        return path if path and "site-packages" not in path and "dist-packages" not in path else None

    def _path_of(self, module: str) -> str | None:
        if module not in self._paths:
            self._paths[module] = _file_of(module)
        return self._paths[module]

    def _read(self, path: str) -> _File:
        status = os.stat(path)
        stamp = (status.st_mtime_ns, status.st_size)
        if path not in self._files or self._files[path][0] != stamp:
            self._files[path] = (stamp, _File(path))
        return self._files[path][1]


class _File:
    def __init__(self, path: str) -> None:
        with tokenize.open(path) as file:
            self._lines = file.readlines()
        self._tree = ast.parse("".join(self._lines))
        self._is_package = path.endswith("__init__.py")
        self._fingerprints: dict[str, str] = {}
        self._references: dict[Code, list[Code]] = {}
        self._definitions: dict[str, ast.stmt | None] = {}

    def imported_from(self, name: str) -> str | None:
        """The module that the file takes `name` from, unless it defines that itself."""
        for node in reversed(self._tree.body):
            if isinstance(node, DEFINITIONS) and node.name == name:
                break
            if isinstance(node, ast.ImportFrom) and any(each.name == name and not each.asname for each in node.names):
                return None if node.level else node.module
        return None

    def fingerprint(self, name: str) -> str:
        if name not in self._fingerprints:
            words = "\0".join(_words(self._lines_of(name)))
            self._fingerprints[name] = hashlib.sha256(words.encode()).hexdigest()[:16]
        return self._fingerprints[name]

    def references(self, code: Code) -> list[Code]:
        if code not in self._references:
            package = code[0] if self._is_package else code[0].rpartition(".")[0]
            node = self.definition(code[1])
            self._references[code] = list({*references(code, node, self._tree, package)}) if node else []
        return self._references[code]

    def definition(self, name: str) -> ast.stmt | None:
        if name not in self._definitions:
            node: ast.stmt | None = None
            for part in name.replace(".<locals>", "").split("."):
                if (node := dict(definitions(node or self._tree)).get(part)) is None:
                    break
            self._definitions[name] = node
        return self._definitions[name]

    def _lines_of(self, name: str) -> list[str]:
        while (node := self.definition(name)) is None and "." in name:
            name = name.rpartition(".")[0]
        if node is None:
            return self._lines
        first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
        return self._lines[first - 1 : node.end_lineno]


def _words(lines: list[str]) -> Iterator[str]:
    # From Python 3.12 on, an f-string is many tokens. It is put together again from the text.
    open_strings = []
    for token in tokenize.generate_tokens(io.StringIO("".join(lines)).readline):
        kind = tokenize.tok_name[token.type]
        if kind.endswith("STRING_START"):
            open_strings.append(token.start)
        elif kind.endswith("STRING_END"):
            (first, start), (last, end) = open_strings.pop(), token.end
            if not open_strings:
                yield "".join([*lines[first - 1 : last - 1], lines[last - 1][:end]])[start:]
        elif not open_strings and token.type not in _LAYOUT:
            yield kind if token.type in _STRUCTURE else token.string


def _file_of(module: str) -> str | None:
    if module in sys.modules:
        path = getattr(sys.modules[module], "__file__", None)
    else:
        top, *rest = module.split(".")
        spec = importlib.util.find_spec(top)
        for part in rest:
            spec = spec and PathFinder.find_spec(part, list(spec.submodule_search_locations or ()))
        path = spec and spec.origin
    return path if isinstance(path, str) and path.endswith(".py") else None
