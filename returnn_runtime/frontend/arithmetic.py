"""Arithmetic, comparisons and logic, element by element. Axes are matched by their dimensions."""

from __future__ import annotations

import builtins
import functools
import operator
from collections.abc import Sequence
from typing import Any

from returnn_runtime.frontend.arguments import Operand, common_dims, raw_over
from returnn_runtime.frontend.convert import convert_to_tensor
from returnn_runtime.lazy import torch
from returnn_runtime.tensor import Dim, Tensor, elementwise
from returnn_runtime.tensor import raw as raws
from returnn_runtime.tensor.axes import axis_of
from returnn_runtime.tensor.elementwise import RawOperation, with_number, with_tensor

__all__ = [
    "add",
    "ceil_divide",
    "clip_by_value",
    "combine",
    "combine_bc",
    "compare",
    "compare_bc",
    "cumsum",
    "equal",
    "floor_divide",
    "greater",
    "greater_equal",
    "lerp",
    "less",
    "less_equal",
    "log_add_exp",
    "logical_and",
    "logical_not",
    "logical_or",
    "maximum",
    "minimum",
    "mod",
    "mul",
    "neg",
    "not_equal",
    "opt_logical_and",
    "opt_logical_or",
    "pow",
    "squared_difference",
    "sub",
    "true_divide",
]


def _at_least(a: Any, b: Any) -> Any:
    # Unlike torch.maximum, clipping takes a number, and at a tie gives the whole gradient to `a`.
    return a.clip(min=_beside(b, a)) if hasattr(a, "clip") else b.clip(min=a)


def _at_most(a: Any, b: Any) -> Any:
    return a.clip(max=_beside(b, a)) if hasattr(a, "clip") else b.clip(max=a)


def _beside(bound: Any, raw: Any) -> Any:
    return bound.to(raw.device) if hasattr(bound, "to") else bound


def _by_spelling(table: dict[str, RawOperation]) -> dict[str, RawOperation]:
    return {spelling: operation for spellings, operation in table.items() for spelling in spellings.split()}


_COMBINATIONS = _by_spelling(
    {
        "+ add": operator.add,
        "- sub": operator.sub,
        "* mul": operator.mul,
        "/ truediv": operator.truediv,
        "// floordiv": raws.floor_divide,
        "% mod": operator.mod,
        "** pow": operator.pow,
        "max maximum": _at_least,
        "min minimum": _at_most,
        "and logical_and": elementwise.logical_and,
        "or logical_or": elementwise.logical_or,
        "logaddexp": elementwise.by_name("logaddexp"),
        "squared_difference": lambda a, b: (a - b) ** 2,
    }
)
_COMPARISONS = _by_spelling(
    {
        "== eq equal": operator.eq,
        "!= <> ne not_equal": operator.ne,
        "< lt less": operator.lt,
        "<= le less_equal": operator.le,
        "> gt greater": operator.gt,
        ">= ge greater_equal": operator.ge,
    }
)


def _apply(table: dict[str, RawOperation], a: Any, kind: str, b: Any, order: Sequence[Dim] | None) -> Tensor:
    if kind not in table:
        raise ValueError(f"Unknown operation {kind!r}. Choose from {list(table)}.")
    if not isinstance(b, Tensor):
        return with_number(a if isinstance(a, Tensor) else convert_to_tensor(a), table[kind], b)
    if not isinstance(a, Tensor):
        return with_number(b, table[kind], a, is_reflected=True)
    return with_tensor(a, table[kind], b, order)


def combine(
    a: Operand,
    kind: str,
    b: Operand,
    *,
    allow_broadcast_all_sources: bool | None = None,
    dim_order: Sequence[Dim] | None = None,
) -> Tensor:
    return _apply(_COMBINATIONS, a, kind, b, dim_order)


def compare(
    a: Operand,
    kind: str,
    b: Operand,
    *,
    allow_broadcast_all_sources: bool | None = None,
    dim_order: Sequence[Dim] | None = None,
) -> Tensor:
    result = _apply(_COMPARISONS, a, kind, b, dim_order)
    result.sparse_dim = None
    return result


def combine_bc(a: Operand, kind: str, b: Operand, *, dim_order: Sequence[Dim] | None = None) -> Tensor:
    """The same as `combine`. RETURNN's compiled operators broadcast both sides unasked, and models rely on that."""
    return combine(a, kind, b, dim_order=dim_order)


def compare_bc(a: Operand, kind: str, b: Operand, *, dim_order: Sequence[Dim] | None = None) -> Tensor:
    return compare(a, kind, b, dim_order=dim_order)


def equal(a: Operand, b: Operand) -> Tensor:
    return compare(a, "==", b)


def not_equal(a: Operand, b: Operand) -> Tensor:
    return compare(a, "!=", b)


def less(a: Operand, b: Operand) -> Tensor:
    return compare(a, "<", b)


def less_equal(a: Operand, b: Operand) -> Tensor:
    return compare(a, "<=", b)


def greater(a: Operand, b: Operand) -> Tensor:
    return compare(a, ">", b)


def greater_equal(a: Operand, b: Operand) -> Tensor:
    return compare(a, ">=", b)


def add(a: Operand, b: Operand) -> Tensor:
    return combine(a, "+", b)


def sub(a: Operand, b: Operand) -> Tensor:
    return combine(a, "-", b)


def mul(a: Operand, b: Operand) -> Tensor:
    return combine(a, "*", b)


def true_divide(a: Operand, b: Operand) -> Tensor:
    return combine(a, "/", b)


def floor_divide(a: Operand, b: Operand) -> Tensor:
    return combine(a, "//", b)


def mod(a: Operand, b: Operand) -> Tensor:
    return combine(a, "%", b)


def pow(a: Operand, b: Operand) -> Tensor:
    return combine(a, "**", b)


def squared_difference(a: Operand, b: Operand) -> Tensor:
    return combine(a, "squared_difference", b)


def log_add_exp(a: Operand, b: Operand) -> Tensor:
    return combine(a, "logaddexp", b)


def logical_and(a: Operand, b: Operand) -> Tensor:
    return combine(a, "and", b)


def logical_or(a: Operand, b: Operand) -> Tensor:
    return combine(a, "or", b)


def ceil_divide(a: Any, b: Any) -> Any:
    return -(-a // b)


def neg(a: Tensor) -> Tensor:
    return -a


def logical_not(a: Tensor) -> Tensor:
    return ~a


def opt_logical_and(a: Tensor | bool, b: Tensor | bool) -> Any:
    """Like `logical_and`, but a bool that decides the result is returned as a bool."""
    if isinstance(a, bool):
        return a and b
    return b and a if isinstance(b, bool) else logical_and(a, b)


def opt_logical_or(a: Tensor | bool, b: Tensor | bool) -> Any:
    if isinstance(a, bool):
        return a or b
    return b or a if isinstance(b, bool) else logical_or(a, b)


def maximum(a: Any, b: Any, *other_tensors: Any) -> Any:
    return functools.reduce(functools.partial(_extreme, "max"), (a, b, *other_tensors))


def minimum(a: Any, b: Any, *other_tensors: Any) -> Any:
    return functools.reduce(functools.partial(_extreme, "min"), (a, b, *other_tensors))


def _extreme(kind: str, a: Any, b: Any) -> Any:
    return combine(a, kind, b) if isinstance(a, Tensor) or isinstance(b, Tensor) else getattr(builtins, kind)(a, b)


def clip_by_value(
    x: Tensor,
    clip_value_min: Operand | None = None,
    clip_value_max: Operand | None = None,
    *,
    allow_broadcast_all_sources: bool = False,
) -> Tensor:
    dims = common_dims([x, clip_value_min, clip_value_max], broadcast=allow_broadcast_all_sources)
    raw = raw_over(x, dims)
    for bound, clip in (clip_value_min, _at_least), (clip_value_max, _at_most):
        raw = raw if bound is None else clip(raw, raw_over(bound, dims))
    return x.holding_as(raw, dims)


def lerp(start: Tensor, end: Tensor, weight: Operand, *, allow_broadcast_all_sources: bool = False) -> Tensor:
    dims = common_dims([start, end, weight], broadcast=allow_broadcast_all_sources)
    return start.holding_as(torch.lerp(raw_over(start, dims), raw_over(end, dims), raw_over(weight, dims)), dims)


def cumsum(source: Tensor, *, spatial_dim: Dim) -> Tensor:
    return source.holding(source.raw.cumsum(axis_of(source.dims, spatial_dim), dtype=source.raw.dtype))
