"""Means and variances that leave out the padding."""

import math
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from returnn_runtime import frontend as rf
from returnn_runtime.config import behavior
from returnn_runtime.frontend.arguments import as_dims
from returnn_runtime.lazy import torch
from returnn_runtime.tensor import Dim, Tensor, wrap
from returnn_runtime.tensor.axes import align, axis_of
from returnn_runtime.tensor.padding import raw_mask
from returnn_runtime.upstream import known_as


class _Averager:
    """Means over `dims` of raw tensors that are shaped like `x`. They keep these axes, with size 1."""

    def __init__(self, x: Tensor, dims: Sequence[Dim], *, use_mask: bool, distributed: bool) -> None:
        self._axes = [axis_of(x.dims, dim) for dim in dims]
        self._mask = mask = raw_mask(x, dims) if use_mask else None
        self._is_shared = distributed and torch.distributed.is_available() and torch.distributed.is_initialized()
        shape = x.raw.shape
        if mask is None:
            self.count: Any = math.prod(shape[axis] for axis in self._axes)
        else:
            spread = [size if axis in self._axes else -1 for axis, size in enumerate(shape)]
            self.count = mask.expand(spread).sum(self._axes, keepdim=True)
        if self._is_shared:
            self.count = torch.as_tensor(self.count, device=x.raw.device)
            torch.distributed.all_reduce(self.count)

    def __call__(self, raw: Any) -> Any:
        total = (raw if self._mask is None else torch.where(self._mask, raw, 0)).sum(self._axes, keepdim=True)
        if self._is_shared:
            total = import_module("torch.distributed.nn").all_reduce(total)  # which has a gradient
        return total / self.count


@known_as("returnn.frontend.normalization")
def moments(
    x: Tensor,
    axis: Dim | Sequence[Dim],
    *,
    use_mask: bool = True,
    correction: Any = 0,
    distributed: bool = False,
    compute_dtype: str | None = None,
) -> tuple[Tensor, Tensor]:
    """The mean and the variance, whose divisor is the count less `correction`. `distributed` covers all ranks."""
    dims = as_dims(axis)
    is_short = x.dtype in ("float16", "bfloat16")
    dtype = compute_dtype or ("float32" if is_short and behavior.is_on("moments_float32") else x.dtype)
    raw = rf.cast(x, "float32" if distributed and is_short else dtype).raw
    average = _Averager(x, dims, use_mask=use_mask, distributed=distributed)
    if use_mask or distributed or behavior.is_on("moments_fixed_masking"):
        mean = average(raw)
    else:
        mean = _Averager(x, dims, use_mask=True, distributed=False)(raw)
    variance = average((raw - mean.detach()).square())
    if isinstance(correction, Tensor):
        correction = align(correction.raw, correction.dims, x.dims)
    if not isinstance(correction, int | float) or correction:
        variance = variance * (average.count / (average.count - correction))

    kept = [axis for axis, dim in enumerate(x.dims) if dim not in dims]
    shape, rest = [raw.shape[axis] for axis in kept], tuple([x.dims[axis] for axis in kept])
    mean, variance = (wrap(moment.reshape(shape), rest) for moment in (mean, variance))
    return (rf.cast(mean, dtype), rf.cast(variance, dtype)) if distributed else (mean, variance)


@known_as("returnn.frontend.normalization")
def normalize(a: Tensor, *, axis: Dim | Sequence[Dim], epsilon: float = 1e-6) -> Tensor:
    """`a` with mean 0 and variance 1 over `axis`."""
    mean, variance = moments(a, axis)
    return (a - mean) * variance.holding((variance.raw + epsilon).rsqrt())
