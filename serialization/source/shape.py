"""What code does, as text that is the same for any layout and under any Python version. Job ids depend on it.

`ast.dump` will not do: each version adds fields to its output, and 3.12 splits f-strings in another way.
"""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterator

_WITHOUT_EFFECT = frozenset({"annotation", "ctx", "kind", "returns", "simple", "type_comment"})


def shape(part: object) -> str:
    """As in `Return(value=Name(id='x'))`. Docstrings and annotations are left out, and so are empty fields."""
    if isinstance(part, list):
        return f"[{', '.join(shape(item) for item in part if not _is_docstring(item))}]"
    if isinstance(part, ast.JoinedStr) or (isinstance(part, ast.Constant) and isinstance(part.value, str)):
        return " + ".join(_string_pieces(part)) or "''"
    if not isinstance(part, ast.AST):
        return ascii(part)
    fields = (field for field in sorted(ast.iter_fields(part)) if field[0] not in _WITHOUT_EFFECT)
    filled = (f"{name}={shape(value)}" for name, value in fields if value is not None and value != [])
    return f"{type(part).__name__}({', '.join(filled)})"


def _is_docstring(part: object) -> bool:
    return isinstance(part, ast.Expr) and isinstance(part.value, ast.Constant) and isinstance(part.value.value, str)


def _string_pieces(string: ast.JoinedStr | ast.Constant) -> Iterator[str]:
    pieces = string.values if isinstance(string, ast.JoinedStr) else [string]
    for is_text, run in itertools.groupby(pieces, key=lambda piece: isinstance(piece, ast.Constant)):
        if not is_text:
            yield from map(shape, run)
        elif text := "".join(getattr(piece, "value") for piece in run):  # noqa: B009
            yield ascii(text)
