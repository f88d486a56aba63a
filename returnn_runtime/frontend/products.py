"""Matrix products over named dimensions."""

from __future__ import annotations

import math
from typing import Any

from returnn_runtime.frontend.arguments import Dims, as_dims
from returnn_runtime.frontend.reductions import reduce_sum
from returnn_runtime.lazy import F, torch
from returnn_runtime.tensor import Dim, Tensor, wrap
from returnn_runtime.tensor.axes import axis_of

__all__ = ["dot", "matmul"]


def matmul(a: Tensor, b: Tensor, *, reduce: Dims, use_mask: bool = True) -> Tensor:
    """Multiply, and sum over `reduce`. The result has the shared dimensions, then those of `a`, then those of `b`."""
    over = as_dims(reduce)
    if not all(dim in a.dims and dim in b.dims for dim in over):
        return _with_one_sided_sums(a, b, over, use_mask)
    if use_mask and (padded := [dim for dim in over if dim.need_masking()]):
        a, b = a.copy_masked(0, dims=padded), b.copy_masked(0, dims=padded)
    summed_a, summed_b = [axis_of(a.dims, dim) for dim in over], [axis_of(b.dims, dim) for dim in over]
    shared_a, shared_b, own_a = [], [], []
    own_b = [axis for axis in range(len(b.dims)) if axis not in summed_b]
    for axis, dim in enumerate(a.dims):
        if axis not in summed_a:
            if (twin := next((other for other in own_b if b.dims[other] == dim), None)) is None:
                own_a.append(axis)
            else:
                shared_a.append(axis)
                shared_b.append(twin)
                own_b.remove(twin)
    dims = tuple([a.dims[axis] for axis in shared_a + own_a] + [b.dims[axis] for axis in own_b])
    if not shared_a and len(over) == len(own_b) == 1:
        return wrap(F.linear(_permuted(a.raw, own_a + summed_a), _permuted(b.raw, own_b + summed_b)), dims)
    raw = torch.matmul(_matrices(a.raw, shared_a, own_a, summed_a), _matrices(b.raw, shared_b, summed_b, own_b))
    if len(own_a) != 1 or len(own_b) != 1:
        raw = raw.reshape([a.raw.shape[axis] for axis in shared_a + own_a] + [b.raw.shape[axis] for axis in own_b])
    return wrap(raw, dims)


dot = matmul


def _permuted(raw: Any, order: list[int]) -> Any:
    return raw if order == sorted(order) else raw.permute(order)


def _matrices(raw: Any, batch: list[int], rows: list[int], columns: list[int]) -> Any:
    shape, raw = raw.shape, _permuted(raw, batch + rows + columns)
    if len(rows) == len(columns) == 1:
        return raw
    height, width = (math.prod(shape[axis] for axis in axes) for axes in (rows, columns))
    return raw.reshape(*raw.shape[: len(batch)], height, width)


def _with_one_sided_sums(a: Tensor, b: Tensor, over: tuple[Dim, ...], use_mask: bool) -> Tensor:
    """A dimension that only one side has is summed on that side first."""
    b = reduce_sum(b, axis=[dim for dim in over if dim not in a.dims], use_mask=use_mask)
    rest = [dim for dim in over if dim in a.dims]
    a = reduce_sum(a, axis=[dim for dim in rest if dim not in b.dims], use_mask=use_mask)
    product = matmul(a, b, reduce=[dim for dim in rest if dim in b.dims], use_mask=use_mask)
    return product.copy_transpose([dim for dim in dict.fromkeys(a.dims + b.dims) if dim not in over])
