"""Operations on two tensors, element by element. They are behind the operators of `Tensor`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from returnn_runtime.tensor.axes import align, joined
from returnn_runtime.tensor.raw import as_array, is_torch, library_of

if TYPE_CHECKING:
    from returnn_runtime.tensor.dim import Dim
    from returnn_runtime.tensor.tensor import Tensor

RawOperation = Callable[[Any, Any], Any]
_NUMBERS = (int, float, complex, str)


def with_tensor(a: Tensor, operation: RawOperation, b: Tensor, order: Sequence[Dim] | None = None) -> Tensor:
    """Match the axes by their dimensions, and broadcast each side along those that it lacks.

    A side that has them all decides the order of the result, and its feature and sparse dimension.
    """
    model = a
    dims, other, raw_a, raw_b = a.dims, b.dims, a.raw, b.raw
    if raw_a is None or raw_b is None:
        raise ValueError(f"Cannot compute with {a if raw_a is None else b}: it is a template, without values.")
    # The common cases need no views: the same dimensions, a scalar, or the trailing dimensions, as of a bias.
    if order or (other and not (dims and dims[-1] is other[-1] and dims[-len(other) :] == other)):
        dims = joined(dims, other)
        if len(dims) > len(a.dims):
            if len(dims) == len(other):
                dims, model = other, b
            else:
                model = a.copy()
                model.feature_dim = _agreed(a.feature_dim, b.feature_dim)
                model.sparse_dim = _agreed(a.sparse_dim, b.sparse_dim)
        if order:
            dims = tuple(sorted(dims, key=lambda dim: order.index(dim) if dim in order else len(order)))
        # A scalar stays one, as only then may it be on another device.
        raw_a = align(raw_a, a.dims, dims) if a.dims else raw_a
        raw_b = align(raw_b, other, dims) if other else raw_b
    raw = operation(raw_a, raw_b)
    result = model.holding(raw if dims else as_array(raw))
    result.dims = dims
    return result


def with_number(tensor: Tensor, operation: RawOperation, number: Any, *, is_reflected: bool = False) -> Tensor:
    """`number` may be a raw scalar too."""
    raw = tensor.raw
    if raw is None:
        raise ValueError(f"Cannot compute with {tensor}: it is a template, without values.")
    if not isinstance(number, _NUMBERS):
        if getattr(number, "ndim", None) != 0:
            raise TypeError(f"Cannot combine {tensor} with {type(number)}. Use rf.convert_to_tensor(value, dims=...).")
        if not is_torch(number):
            number = number.item()
    raw = operation(number, raw) if is_reflected else operation(raw, number)
    return tensor.holding(raw if tensor.dims else as_array(raw))


def by_name(name: str) -> RawOperation:
    """The function that NumPy and torch both have under `name`."""

    def operation(a: Any, b: Any) -> Any:
        model = a if hasattr(a, "ndim") else b
        library = library_of(model)
        if not hasattr(a, "ndim"):
            a = library.asarray(a, dtype=model.dtype)
        elif not hasattr(b, "ndim"):
            b = library.asarray(b, dtype=model.dtype)
        return getattr(library, name)(a, b)

    return operation


logical_and, logical_or = by_name("logical_and"), by_name("logical_or")


def _agreed(a: Dim | None, b: Dim | None) -> Dim | None:
    return b if a is None else a if b is None or a == b else None
