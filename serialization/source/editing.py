"""Changes to source text that keep its comments and layout, and are checked against the syntax tree."""

from __future__ import annotations

import ast
import io
import itertools
import tokenize
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from serialization.source.shape import shape

# Takes the statements, and gives nodes among them with the text that is to replace each.
Edits = Callable[[list[ast.stmt]], Iterable[tuple[ast.expr | ast.stmt, str]]]


def edited(source: str, edits: Edits) -> str:
    tree = ast.parse(source)
    if not (replacements := dict(edits(tree.body))):
        return source
    data = source.encode()  # columns count bytes
    starts = [0, 0, *itertools.accumulate(map(len, data.splitlines(keepends=True)))]
    for node in sorted(replacements, key=lambda node: (node.lineno, node.col_offset), reverse=True):
        start, end = starts[node.lineno] + node.col_offset, starts[node.end_lineno or 0] + (node.end_col_offset or 0)
        data = data[:start] + replacements[node].encode() + data[end:]
    return faithful([data.decode(errors="replace")], _Replacer(replacements).visit(tree).body)


def faithful(candidates: Iterable[str], statements: list[ast.stmt]) -> str:
    """The first candidate that means the same as `statements`, else those in Python's own layout.

    Text cannot always be cut by position: not in `f"{x=}"`, nor in some f-strings under Python 3.11.
    """
    for text in candidates:
        try:
            if shape(ast.parse(text).body) == shape(statements):
                return text
        except (SyntaxError, ValueError):
            continue
    return "\n".join(map(ast.unparse, statements))


def returning(expression: ast.expr, lines: Sequence[str]) -> str:
    """A return statement with the text that `expression` has in `lines`."""
    span = [line.encode() for line in lines[expression.lineno - 1 : expression.end_lineno]]
    margin = _margin(span[0].decode())
    span[-1] = span[-1][: expression.end_col_offset]
    text = b"".join(span)[expression.col_offset :].decode(errors="replace")
    enclosed = _outside_strings(f"({text})", lambda line: line.removeprefix(margin))
    return faithful([f"return {enclosed[1:-1]}", f"return {enclosed}"], [ast.Return(expression)])


def indented(code: str) -> str:
    """`code` one level deeper."""
    return _outside_strings(code, lambda line: f"    {line}" if line.strip() else line)


def dedented(code: str) -> str:
    """`code` moved left by the indentation of its first statement."""
    margin = _margin(next((line for line in code.split("\n") if line.strip()[:1] not in ("", "#")), ""))
    return _outside_strings(code, lambda line: line.removeprefix(margin)) if margin else code


def _margin(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def _outside_strings(code: str, change: Callable[[str], str]) -> str:
    """Change each line, except those that go on with a string: their leading spaces are part of its value."""
    lines = io.StringIO(code).readlines()
    try:
        spans = [range(token.start[0], token.end[0]) for token in tokenize.generate_tokens(iter(lines).__next__)]
    except (tokenize.TokenError, SyntaxError):
        return code  # whoever parses it will say what is wrong
    continued = {index for span in spans for index in span}
    return "".join(line if index in continued else change(line) for index, line in enumerate(lines))


class _Replacer(ast.NodeTransformer):
    def __init__(self, replacements: dict[ast.expr | ast.stmt, str]) -> None:
        self._replacements = replacements

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.expr) and node in self._replacements:
            return ast.parse(self._replacements[node], mode="eval").body
        if isinstance(node, ast.stmt) and node in self._replacements:
            return ast.parse(self._replacements[node]).body[0]
        return self.generic_visit(node)
