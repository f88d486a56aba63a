"""Functions of one tensor: activations, their like from mathematics, and softmax."""

from __future__ import annotations

from collections.abc import Callable

from returnn_runtime.lazy import F, torch
from returnn_runtime.tensor import Dim, Tensor
from returnn_runtime.tensor.axes import axis_of, replaced
from returnn_runtime.tensor.copies import feature_dim_after
from returnn_runtime.tensor.padding import raw_mask

__all__ = [
    "abs",
    "ceil",
    "cos",
    "elu",
    "exp",
    "expm1",
    "floor",
    "gating",
    "gelu",
    "identity",
    "is_finite",
    "is_infinite",
    "is_neg_infinite",
    "log",
    "log1p",
    "log_sigmoid",
    "log_softmax",
    "reciprocal",
    "relu",
    "relu_square",
    "round",
    "rsqrt",
    "safe_log",
    "selu",
    "sigmoid",
    "silu",
    "sin",
    "softmax",
    "sqrt",
    "square",
    "swish",
    "tanh",
]


def abs(a: Tensor) -> Tensor:
    return a.holding(torch.abs(a.raw))


def ceil(a: Tensor) -> Tensor:
    return a.holding(torch.ceil(a.raw))


def cos(a: Tensor) -> Tensor:
    return a.holding(torch.cos(a.raw))


def exp(a: Tensor) -> Tensor:
    return a.holding(torch.exp(a.raw))


def expm1(a: Tensor) -> Tensor:
    return a.holding(torch.expm1(a.raw))


def floor(a: Tensor) -> Tensor:
    return a.holding(torch.floor(a.raw))


def log(a: Tensor) -> Tensor:
    return a.holding(torch.log(a.raw))


def log1p(a: Tensor) -> Tensor:
    return a.holding(torch.log1p(a.raw))


def reciprocal(a: Tensor) -> Tensor:
    return a.holding(torch.reciprocal(a.raw))


def relu(a: Tensor) -> Tensor:
    return a.holding(torch.relu(a.raw))


def round(a: Tensor) -> Tensor:
    return a.holding(torch.round(a.raw))


def rsqrt(a: Tensor) -> Tensor:
    return a.holding(torch.rsqrt(a.raw))


def sigmoid(a: Tensor) -> Tensor:
    return a.holding(torch.sigmoid(a.raw))


def sin(a: Tensor) -> Tensor:
    return a.holding(torch.sin(a.raw))


def sqrt(a: Tensor) -> Tensor:
    return a.holding(torch.sqrt(a.raw))


def square(a: Tensor) -> Tensor:
    return a.holding(torch.square(a.raw))


def tanh(a: Tensor) -> Tensor:
    return a.holding(torch.tanh(a.raw))


def elu(a: Tensor) -> Tensor:
    return a.holding(F.elu(a.raw))


def gelu(a: Tensor) -> Tensor:
    return a.holding(F.gelu(a.raw))


def selu(a: Tensor) -> Tensor:
    return a.holding(F.selu(a.raw))


def silu(a: Tensor) -> Tensor:
    return a.holding(F.silu(a.raw))


def log_sigmoid(a: Tensor) -> Tensor:
    return a.holding(F.logsigmoid(a.raw))


def is_finite(a: Tensor) -> Tensor:
    return a.holding(torch.isfinite(a.raw))


def is_infinite(a: Tensor) -> Tensor:
    return a.holding(torch.isinf(a.raw))


def is_neg_infinite(a: Tensor) -> Tensor:
    return a.holding(torch.isneginf(a.raw))


swish = silu


def identity(x: Tensor) -> Tensor:
    return x


def relu_square(x: Tensor) -> Tensor:
    return x.holding(torch.square(torch.relu(x.raw)))


def safe_log(a: Tensor, *, eps: float | None = None) -> Tensor:
    """The logarithm of at least `eps`, which defaults to the smallest positive number of the type."""
    if eps is None:
        limits = torch.finfo(a.raw.dtype)
        eps = limits.smallest_normal * limits.eps
    return a.holding(a.raw.clamp_min(eps).log())


def softmax(a: Tensor, *, axis: Dim, use_mask: bool = True) -> Tensor:
    return a.holding(torch.softmax(_without_padding(a, axis, use_mask), axis_of(a.dims, axis)))


def log_softmax(a: Tensor, *, axis: Dim, use_mask: bool = True) -> Tensor:
    return a.holding(torch.log_softmax(_without_padding(a, axis, use_mask), axis_of(a.dims, axis)))


def _without_padding(a: Tensor, axis: Dim, use_mask: bool) -> torch.Tensor:
    raw: torch.Tensor = a.raw
    mask = raw_mask(a, (axis,)) if use_mask and axis.dimension is None else None
    return raw if mask is None else torch.where(mask, raw, -torch.inf)


def gating(
    x: Tensor,
    *,
    axis: Dim | None = None,
    gate_func: Callable[[Tensor], Tensor] = sigmoid,
    act_func: Callable[[Tensor], Tensor] = identity,
    out_dim: Dim | None = None,
) -> tuple[Tensor, Dim]:
    """The first half along `axis`, gated by the second. By default this is GLU over the features."""
    axis = axis or x.feature_dim
    if axis is None or axis.dimension is None or axis.dimension % 2:
        raise ValueError(f"Gating {x} needs an axis of a static and even size, but got {axis}.")
    out_dim = out_dim or axis.div_left(2)
    place = axis_of(x.dims, axis)
    is_glu = gate_func is sigmoid and act_func is identity
    parts = [x.holding(raw) for raw in ([F.glu(x.raw, place)] if is_glu else x.raw.chunk(2, place))]
    for part in parts:
        part.dims, part.feature_dim = replaced(x.dims, place, out_dim), feature_dim_after(x, place, out_dim)
    return parts[0] if is_glu else act_func(parts[0]) * gate_func(parts[1]), out_dim
