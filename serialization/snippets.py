"""Get, check and scan source text that users supply."""

from __future__ import annotations

import ast
import inspect
import io
import re
import tokenize
from collections.abc import Callable
from typing import Any

from serialization.errors import KeyPath, refusal
from serialization.tree import Atom
from sisyphus.delayed_ops import DelayedBase, DelayedFormat

_IMPORT = re.compile(r"""(?:^|[;:])[ \t]*(?:from[ \t]+(\w+)|import[ \t]+([\w., \t]+))|__import__\(["'](\w+)""", re.M)


def resolved(value: Any) -> Any:
    """``value`` with every delayed part in its dicts, lists and tuples replaced by what it stands for."""
    if type(value) is DelayedFormat:  # by itself it would print a Path inside a dict as `<Path ...>`
        return resolved(value.string).format(*resolved(value.args), **resolved(value.kwargs))
    if isinstance(value, DelayedBase):
        return resolved(value.get())
    if type(value) is dict:
        return {key: resolved(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(resolved, value))
    return value


def expression(code: str, where: KeyPath) -> Atom:
    """The user's expression, in brackets if it could not otherwise stand in a list."""
    code = code.strip()
    enclosed = f"(\n{code}\n)"
    try:
        parsed = ast.parse(enclosed if code else "", mode="eval").body
    except (SyntaxError, ValueError) as error:
        raise refusal(where, f"{code!r} is not a Python expression ({error.args[0]}).") from None
    needs_our_brackets = parsed.lineno == 1 or isinstance(parsed, ast.NamedExpr)
    if "\n" in code or "#" in code:
        return Atom(enclosed)
    return Atom(f"({code})" if needs_our_brackets else code)


def require_statements(code: str, where: KeyPath) -> None:
    try:
        ast.parse(code)
    except (SyntaxError, ValueError) as error:
        line = (getattr(error, "text", None) or "").strip()
        raise refusal(where, f"{line!r} is not valid Python ({error.args[0]}).") from None


def source_of(definition: Any, where: KeyPath) -> str:
    """The source of a function or class, as it stands in its file."""
    if getattr(definition, "__name__", None) == "<lambda>":
        raise refusal(where, "a lambda has no source of its own to paste. Use def.")
    try:
        return inspect.getsource(definition)
    except (OSError, TypeError) as error:
        raise refusal(where, f"the source of {definition!r} cannot be read ({error}). Define it in a file.") from None


def indented(code: str) -> str:
    """``code`` one level deeper."""
    return _outside_strings(code, lambda line: f"    {line}" if line.strip() else line)


def dedented(code: str) -> str:
    """``code`` moved left by the indentation of its first line."""
    margin = code[: len(code) - len(code.lstrip(" \t"))]
    return _outside_strings(code, lambda line: line.removeprefix(margin)) if margin else code


def _outside_strings(code: str, change: Callable[[str], str]) -> str:
    """Change each line, except those that go on with a string: their leading spaces are part of its value."""
    lines = io.StringIO(code).readlines()
    spans = (range(token.start[0], token.end[0]) for token in tokenize.generate_tokens(iter(lines).__next__))
    continued = {index for span in spans for index in span}
    return "".join(line if index in continued else change(line) for index, line in enumerate(lines))


def names_in(code: str) -> set[str]:
    """Every word that might be a name. Too many only costs a generated name a suffix."""
    return set(re.findall(r"[^\W\d]\w*", code))


def packages_imported_by(code: str) -> set[str]:
    clauses = (clause for match in _IMPORT.findall(code) for clause in "".join(match).split(","))
    return {clause.split()[0].partition(".")[0] for clause in clauses if clause.strip(". \t")} - {""}
