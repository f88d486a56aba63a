"""Arithmetic on dimensions, and the rules by which two results are the same dimension.

Sums and products keep their order, as it says how an axis was put together: `a + b` is not `b + a`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from returnn_runtime.tensor.raw import floor_divide

if TYPE_CHECKING:
    from returnn_runtime.tensor.dim import Dim

Term: TypeAlias = "Dim | int"
Formula: TypeAlias = "tuple[Term, str, Term]"


def _ceil_divide(a: Any, b: Any) -> Any:
    return -floor_divide(-a, b)


OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "*": operator.mul,
    "//": floor_divide,
    "/": floor_divide,
    "div_left": floor_divide,
    "ceildiv_right": _ceil_divide,
    "ceildiv_left": _ceil_divide,
}
"""By the operator or method of `Dim` that a written config uses for them."""


def add(a: Term, b: Term) -> Term:
    if (merged := _merged(a, b)) is not None:
        return merged
    if (parts := _operands(a, "+")) and (merged := _merged(parts[1], b)) is not None:
        return add(parts[0], merged)
    if isinstance(a, int) and (parts := _operands(b, "+")) and isinstance(parts[0], int):
        return add(a + parts[0], parts[1])
    return _derive(a, "+", b)


def subtract(a: Term, b: Term, *, from_left: bool = False) -> Term:
    if (rest := _without(a, "+", b, from_left)) is not None:
        return rest
    return add(multiply(-1, b), a) if from_left else add(a, multiply(-1, b))


def multiply(a: Term, b: Term) -> Term:
    if isinstance(a, int) and isinstance(b, int):
        return a * b
    if a == 1 or b == 1:
        return b if a == 1 else a
    if parts := _operands(a, "*"):
        return multiply(parts[0], multiply(parts[1], b))
    if isinstance(a, int) and (parts := _operands(b, "*")) and isinstance(parts[0], int):
        return multiply(a * parts[0], parts[1])
    return _derive(a, "*", b)


def divide(a: Term, symbol: str, b: Term) -> Term:
    if b == 1:
        return a
    if (rest := _without(a, "*", b, from_left=symbol.endswith("left"))) is not None:
        return rest
    if parts := _operands(a, symbol):
        return divide(parts[0], symbol, multiply(parts[1], b))
    return _derive(a, symbol, b)


def _merged(a: Term, b: Term) -> Term | None:
    """The sum, if it takes no more than one term."""
    if isinstance(a, int) and isinstance(b, int):
        return a + b
    if isinstance(a, int) or isinstance(b, int):
        return b if a == 0 else a if b == 0 else None
    (times_a, unit_a), (times_b, unit_b) = _as_multiple(a), _as_multiple(b)
    if unit_a != unit_b:
        return None
    return multiply(times_a + times_b, unit_a) if times_a + times_b else 0


def _as_multiple(dim: Dim) -> tuple[int, Term]:
    parts = _operands(dim, "*")
    return (parts[0], parts[1]) if parts and isinstance(parts[0], int) else (1, dim)


def _without(whole: Term, symbol: str, part: Term, from_left: bool) -> Term | None:
    """What remains of a sum or product that begins or ends with `part`."""
    if (parts := _operands(whole, symbol)) and parts[0 if from_left else 1] == part:
        return parts[1 if from_left else 0]
    return None


def _operands(term: Term, symbol: str) -> tuple[Term, Term] | None:
    formula = None if isinstance(term, int) else term.get_same_base()._formula
    return (formula[0], formula[2]) if formula and formula[1] == symbol else None


def _derive(a: Term, symbol: str, b: Term) -> Term:
    if not isinstance(a, int):
        return a._derive(a, symbol, b)
    if not isinstance(b, int):
        return b._derive(a, symbol, b)
    constant: int = OPERATORS[symbol](a, b)
    return constant
