"""Text files that hold data, as lines or as a Python literal that is never evaluated."""

import ast
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from returnn_runtime.errors import DataError
from returnn_runtime.formats.plain_literals import MAX_DEPTH, MakeDict, NotPlainError, parse_plain
from returnn_runtime.formats.text_files import decode_text, open_text, read_lines, read_text

__all__ = ["decode_text", "open_text", "parse_literal", "read_lines", "read_text"]

MAX_TREE_LENGTH = 100_000_000  # characters. A syntax tree takes some 50 bytes for each

_NAMES = {"nan": float("nan"), "inf": float("inf")}
_NUMBERS: dict[str, Callable[..., Any]] = {
    "float": float,
    **{f"{module}.float{bits}": float for module in ("np", "numpy") for bits in (16, 32, 64)},
    **{f"{module}.int{bits}": int for module in ("np", "numpy") for bits in (32, 64)},
}


def parse_literal(
    text: str,
    source: str,
    constructors: Mapping[str, Callable[..., Any]] | None = None,
    *,
    make_dict: MakeDict | None = None,
) -> Any:
    """The value that `text` spells. Besides literals it may call `constructors`, by name, and nothing else.

    `make_dict` gets the pairs of each dict, those with a repeated key too.
    """
    try:
        try:
            return parse_plain(text, make_dict)
        except NotPlainError as stop:
            if len(text) > MAX_TREE_LENGTH:
                raise DataError(
                    f"{source}, line {stop.line}: this is malformed, cut short or not plain data. Beyond "
                    f"{MAX_TREE_LENGTH:,} characters, only lists, dicts with string keys, strings and numbers are read."
                ) from None
        return _parse_tree(text, source, {**_NUMBERS, **(constructors or {})}, make_dict or dict)
    except RecursionError:
        raise DataError(f"{source}: the data is nested too deeply. The limit is {MAX_DEPTH} levels.") from None


def _parse_tree(text: str, source: str, calls: Mapping[str, Callable[..., Any]], make_dict: MakeDict) -> Any:
    def value(node: ast.expr) -> Any:
        try:
            return convert(node)
        except DataError:
            raise
        except (TypeError, ValueError, OverflowError) as error:
            raise DataError(f"{source}, line {node.lineno}: {error}") from None

    def convert(node: ast.expr) -> Any:
        match node:
            case ast.Constant():
                return node.value
            case ast.Name(id=name) if name in _NAMES:
                return _NAMES[name]
            case ast.UnaryOp(op=ast.USub(), operand=ast.Name() | ast.Call()):
                return -value(node.operand)
            case ast.UnaryOp() | ast.BinOp() | ast.Set():
                with suppress(ValueError):
                    return ast.literal_eval(node)
            case ast.List():
                return [value(item) for item in node.elts]
            case ast.Tuple():
                return tuple(value(item) for item in node.elts)
            case ast.Dict() if all(node.keys):
                pairs = zip(node.keys, node.values, strict=True)
                return make_dict([(value(key), value(item)) for key, item in pairs if key])
            case ast.Call() if (name := ast.unparse(node.func)) in calls:
                keywords = {str(keyword.arg): value(keyword.value) for keyword in node.keywords}
                return calls[name](*map(value, node.args), **keywords)
        raise ValueError(f"expected plain data, found {ast.unparse(node)[:60]!r}")

    if not text.strip():
        raise DataError(f"{source} is empty, but should hold a Python literal.")
    if (nul := text.find("\0")) >= 0:
        line = text.count("\n", 0, nul) + 1
        raise DataError(f"{source}, line {line}: there are null bytes. Is the file damaged, or not UTF-8?")
    try:
        return value(ast.parse(text.rstrip().lstrip(" \t"), mode="eval").body)
    except SyntaxError as error:
        if "too many nested" in error.msg:
            raise RecursionError from None
        raise DataError(f"{source}, line {error.lineno or 1}: {error.msg}. Is the file cut short?") from None
    except MemoryError:  # how the parser reports that its stack is full
        raise RecursionError from None
    except DataError:
        raise
    except ValueError as error:
        raise DataError(f"{source}: {error}") from None
