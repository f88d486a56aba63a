"""Fingerprints of the source of functions and classes, found by name so that nothing is imported.

Comments, blank lines and line breaks inside brackets do not count, and neither does the Python version.
"""

from __future__ import annotations

import ast
import hashlib
import importlib.util
import io
import os
import sys
import tokenize
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.machinery import PathFinder

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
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

    def find(self, module: str, name: str) -> Source | None:
        """None for what has no Python source. A name that its file does not define stands for the whole file."""
        try:
            if (path := _file_of(module)) is None:
                return None
            if home := self._read(path).imported_from(name):  # a job that has moved keeps its old module in its id
                path = _file_of(home) or path
            return Source(path, self._read(path).fingerprint(name))
        except (OSError, SyntaxError, ValueError, ImportError, tokenize.TokenError):
            return None  # as in the middle of an edit, which is no reason to fail a job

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
        self._fingerprints: dict[str, str] = {}

    def imported_from(self, name: str) -> str | None:
        """The module that the file takes `name` from, unless it defines that itself."""
        for node in reversed(self._tree.body):
            if isinstance(node, _DEFINITIONS) and node.name == name:
                break
            if isinstance(node, ast.ImportFrom) and any(each.name == name and not each.asname for each in node.names):
                return None if node.level else node.module
        return None

    def fingerprint(self, name: str) -> str:
        if name not in self._fingerprints:
            words = "\0".join(_words(self._lines_of(name)))
            self._fingerprints[name] = hashlib.sha256(words.encode()).hexdigest()[:16]
        return self._fingerprints[name]

    def _lines_of(self, name: str) -> list[str]:
        scope: ast.AST = self._tree
        for part in name.replace(".<locals>", "").split("."):
            scope = {node.name: node for node in _definitions(scope)}.get(part, scope)
        if not isinstance(scope, _DEFINITIONS):
            return self._lines
        first = min(node.lineno for node in (scope, *scope.decorator_list))
        return self._lines[first - 1 : scope.end_lineno]


def _definitions(scope: ast.AST) -> Iterator[ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef]:
    for node in ast.iter_child_nodes(scope):
        if isinstance(node, _DEFINITIONS):
            yield node
        elif not isinstance(node, ast.expr):
            yield from _definitions(node)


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
