"""Get, check and scan source text that users supply."""

from __future__ import annotations

import ast
import inspect
import re
from typing import Any

from serialization.errors import KeyPath, refusal
from sisyphus import gs, tk
from sisyphus.delayed_ops import Delayed, DelayedAdd, DelayedBase, DelayedFormat, DelayedJoin, DelayedReplace

_JOINING = (Delayed, DelayedAdd, DelayedFormat, DelayedJoin, DelayedReplace)


def resolved(value: Any) -> Any:
    """``value`` with every delayed part in its dicts, lists and tuples replaced by what it stands for."""
    if type(value) is DelayedFormat:  # by itself it would print a Path inside a dict as `<Path ...>`
        return resolved(value.string).format(*resolved(value.args), **resolved(value.kwargs))
    if isinstance(value, DelayedBase):
        return resolved(value.get())
    if type(value) is dict:
        return {key: resolved(item) for key, item in value.items()}
    if type(value) in (list, tuple, set):
        return type(value)(map(resolved, value))
    return value


def is_known_early(value: Any) -> bool:
    """Whether it can be resolved while the graph is built: it joins constants and names of files, and no more."""
    if isinstance(value, tk.Path):
        return not gs.DELAYED_CHECK_FOR_WORKER
    if isinstance(value, DelayedBase):
        return is_known_early(vars(value)) if type(value) in _JOINING else getattr(value, "is_constant", False)
    if type(value) in (dict, list, tuple, set):
        return all(map(is_known_early, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str | int | float | None)


def expression(code: str, where: KeyPath) -> tuple[str, ast.expr]:
    """The user's expression, in brackets if it could not otherwise stand in a list, and the tree of it `enclosed`."""
    code = code.strip()
    try:
        parsed = ast.parse(enclosed(code) if code else "", mode="eval").body
    except (SyntaxError, ValueError) as error:
        raise refusal(where, f"{code!r:.300} is not a Python expression ({error.args[0]}).") from None
    if "\n" in code or "#" in code:
        return enclosed(code), parsed
    return f"({code})" if parsed.lineno == 1 or isinstance(parsed, ast.NamedExpr) else code, parsed


def enclosed(code: str) -> str:
    return f"(\n{code.strip()}\n)"


def source_of(definition: Any, where: KeyPath) -> str:
    """The source of a function or class, as it stands in its file."""
    if getattr(definition, "__name__", None) == "<lambda>":
        raise refusal(where, "a lambda has no source of its own to paste. Use def.")
    try:
        return inspect.getsource(definition)
    except (OSError, TypeError) as error:
        raise refusal(where, f"the source of {definition!r} cannot be read ({error}). Define it in a file.") from None


def names_in(code: str) -> set[str]:
    """Every word that might be a name. Too many only costs a generated name a suffix."""
    return set(re.findall(r"[^\W\d]\w*", code))
