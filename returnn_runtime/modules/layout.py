"""Raw tensors in the layouts that torch's fused operations take."""

import math
from collections.abc import Sequence
from typing import Any

from returnn_runtime.tensor import Dim, Tensor
from returnn_runtime.tensor.axes import align, axis_of, replaced


def with_last(x: Tensor, dim: Dim) -> tuple[Any, tuple[Dim, ...]]:
    """The raw tensor with `dim` at the end, and the dimensions before it."""
    dims = x.dims
    if dims and dims[-1] is dim:
        return x.raw, dims[:-1]
    axis = axis_of(dims, dim)
    return x.raw if axis == len(dims) - 1 else x.raw.movedim(axis, -1), replaced(dims, axis)


class Folded:
    """A tensor as [N, *dims], where N stands for all its other dimensions."""

    def __init__(self, x: Tensor, dims: Sequence[Dim]) -> None:
        if missing := [dim for dim in dims if dim not in x.dims]:
            raise ValueError(f"{x} has no dimension {missing[0]}.")
        self.others = tuple([dim for dim in x.dims if dim not in dims])
        raw, count = align(x.raw, x.dims, (*self.others, *dims)), len(self.others)
        self._shape = None if count == 1 else raw.shape[:count]
        self.raw = raw if self._shape is None else raw.reshape(math.prod(self._shape), *raw.shape[count:])

    def unfold(self, raw: Any) -> Any:
        """A result [N, ...] with the other dimensions in place of N."""
        return raw if self._shape is None else raw.reshape(*self._shape, *raw.shape[1:])
