"""Text files that hold data, as lines or as a Python literal that is never evaluated."""

import ast
import codecs
import gzip
import os
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from returnn_runtime.errors import DataError

_NAMES = {"nan": float("nan"), "inf": float("inf")}
_NUMBERS: dict[str, Callable[..., Any]] = {
    "float": float,
    **{f"{module}.float{bits}": float for module in ("np", "numpy") for bits in (16, 32, 64)},
    **{f"{module}.int{bits}": int for module in ("np", "numpy") for bits in (32, 64)},
}


def read_text(path: str | os.PathLike[str]) -> str:
    """The text of a file, gzipped or not, in UTF-8 or, if its byte order mark says so, in UTF-16."""
    try:
        raw = Path(path).read_bytes()
        if raw.startswith(b"\x1f\x8b"):
            raw = gzip.decompress(raw)
        return raw.decode("utf-16" if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except FileNotFoundError:
        raise DataError(f"{path}: there is no such file.") from None
    except UnicodeDecodeError as error:
        raise DataError(f"{path}: byte {error.start} is not valid text. Save the file as UTF-8.") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise DataError(f"{path}: the compressed data is damaged: {error}.") from None


def read_lines(path: str | os.PathLike[str]) -> list[str]:
    """The lines of a list file, without blank ones and without the space around them."""
    return [entry for line in read_text(path).replace("\r", "\n").split("\n") if (entry := line.strip())]


def parse_literal(text: str, source: str, constructors: Mapping[str, Callable[..., Any]] | None = None) -> Any:
    """The value that `text` spells. Besides literals it may call `constructors`, by name, and nothing else."""
    calls = {**_NUMBERS, **(constructors or {})}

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
            case ast.UnaryOp(op=ast.USub()):
                return -value(node.operand)
            case ast.List():
                return [value(item) for item in node.elts]
            case ast.Tuple():
                return tuple(value(item) for item in node.elts)
            case ast.Dict() if all(node.keys):
                return {value(key): value(item) for key, item in zip(node.keys, node.values, strict=True) if key}
            case ast.Call() if (name := ast.unparse(node.func)) in calls:
                keywords = {str(keyword.arg): value(keyword.value) for keyword in node.keywords}
                return calls[name](*map(value, node.args), **keywords)
        raise ValueError(f"expected plain data, found {ast.unparse(node)[:60]!r}")

    try:
        return value(ast.parse(text.rstrip().lstrip(" \t"), mode="eval").body)
    except SyntaxError as error:
        raise DataError(f"{source}, line {error.lineno or 1}: {error.msg}. Is the file cut short?") from None
    except (RecursionError, MemoryError):
        raise DataError(f"{source}: the data is nested too deeply.") from None
    except DataError:
        raise
    except ValueError as error:
        raise DataError(f"{source}: {error}") from None
