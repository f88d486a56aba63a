"""Reads back what `repr` wrote, as data: nothing in the text is ever run."""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Callable
from typing import Any

_NAMES: dict[str, Any] = {"nan": math.nan, "inf": math.inf}
_BUILDERS: dict[str, Callable[..., Any]] = {"set": set, "frozenset": frozenset, "range": range, "slice": slice}
_NUMPY_SCALAR = re.compile(r"(float|u?int|complex)\d+|str_|bytes_")


def parse_literal(text: str) -> Any:
    """Like `ast.literal_eval`, plus `nan`, `inf`, frozen sets, ranges, and NumPy scalars as plain values."""
    try:
        return _value(ast.parse(text.strip(), mode="eval").body)
    except SyntaxError as error:
        raise ValueError(f"line {error.lineno or 1}: {error.msg}") from None
    except (RecursionError, MemoryError):
        raise ValueError("the value is nested too deeply") from None
    except TypeError as error:
        raise ValueError(str(error)) from None


def _value(node: ast.expr | None) -> Any:
    match node:
        case ast.Constant(value):
            return value
        case ast.List(items):
            return [_value(item) for item in items]
        case ast.Tuple(items):
            return tuple(_value(item) for item in items)
        case ast.Set(items):
            return {_value(item) for item in items}
        case ast.Dict(keys, values):
            return {_value(key): _value(value) for key, value in zip(keys, values, strict=True)}
        case ast.Name(name) if name in _NAMES:
            return _NAMES[name]
        case ast.UnaryOp(ast.USub(), operand):
            return -_value(operand)
        case ast.BinOp(real, ast.Add() | ast.Sub() as sign, ast.Constant(complex() as imaginary)):
            return complex(_value(real), imaginary.imag if isinstance(sign, ast.Add) else -imaginary.imag)
        case ast.Call(ast.Name(name), arguments, []) if name in _BUILDERS:
            values = [_value(argument) for argument in arguments]
            # set(range(10**12)) would be a short text for a huge value.
            if not any(isinstance(value, range) for value in values):
                return _BUILDERS[name](*values)
        case ast.Call(ast.Attribute(ast.Name("np"), name), [argument], []) if _NUMPY_SCALAR.fullmatch(name):
            return _value(argument)
        case ast.Attribute(ast.Name("np"), "True_" | "False_" as name):
            return name == "True_"
    raise ValueError(f"line {getattr(node, 'lineno', 1)}: not a plain Python value")
