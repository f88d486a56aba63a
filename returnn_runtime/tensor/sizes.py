"""The sizes of a dynamic dimension in one batch, and what follows from them: its extent and its masks."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from returnn_runtime.lazy import np
from returnn_runtime.tensor import raw as raws
from returnn_runtime.tensor.axes import align, joined, sources_of
from returnn_runtime.tensor.defaults import defaults
from returnn_runtime.tensor.formulas import OPERATORS, Formula

if TYPE_CHECKING:
    from returnn_runtime.tensor.dim import Dim
    from returnn_runtime.tensor.tensor import Tensor


class Memo:
    """What has been computed from one raw tensor of sizes. A dimension drops it when it gets another."""

    def __init__(self, sizes: Tensor) -> None:
        self.sizes = sizes.copy()
        self._on_device: dict[str, Tensor] = {}
        self._masks: dict[Hashable, Any] = {}

    @cached_property
    def largest(self) -> Tensor:
        return self.sizes.holding_as(raws.largest(self.sizes.raw), ())

    @cached_property
    def extent(self) -> Any:
        return raws.as_extent(self.largest.raw)

    def on(self, device: Any) -> Tensor:
        name = str(device)
        if name not in self._on_device:
            self._on_device[name] = self.sizes.holding(raws.to_device(self.sizes.raw, device))
        return self._on_device[name]

    def mask(self, dims: Sequence[Dim], axis: int, length: Any, device: Any) -> Any:
        """A raw mask that broadcasts to `dims`, for this dimension at `axis`. Without a `device` it is NumPy's."""
        if type(length) is not int:  # a graph is being traced
            return self._new_mask(dims, axis, length, device)
        key = (device, length, axis, *sources_of(self.sizes.dims, dims))
        if (mask := self._masks.get(key)) is None:
            self._masks[key] = mask = self._new_mask(dims, axis, length, device)
        return mask

    def _new_mask(self, dims: Sequence[Dim], axis: int, length: Any, device: Any) -> Any:
        # A row that is itself padding counts as full, as a softmax over nothing would give NaN.
        sizes = self.on(device).copy_masked(length)
        limits = align(sizes.raw if device is not None else np.asarray(sizes.raw), sizes.dims, dims)
        return raws.positions(length, limits).reshape(-1, *[1] * (len(dims) - axis - 1)) < limits


def memo_of(dim: Dim) -> Memo:
    sizes, memo = dim.dyn_size_ext, dim._memo
    if sizes is None or sizes.raw is None:
        raise ValueError(f"{dim} has no sizes. Make it from a Tensor of lengths, or set its dyn_size_ext.")
    if memo is None or memo.sizes.raw is not sizes.raw:
        dim._memo = memo = Memo(sizes)
    return memo


def derived(dim: Dim, formula: Formula) -> Tensor | None:
    """The sizes of `dim` that follow from the present ones of its operands."""
    left, symbol, right = formula
    a, b = (side if isinstance(side, int) else _size_or_sizes(side) for side in (left, right))
    sources = getattr(a, "raw", a), getattr(b, "raw", b)
    known = dim._sources
    if known is None or known[0] is not sources[0] or known[1] is not sources[1] or dim._sizes is None:
        dim._sizes, dim._sources = _computed(a, symbol, b, dim.name), sources
    return dim._sizes


def _size_or_sizes(dim: Dim) -> Any:
    return dim.dyn_size_ext if dim.dimension is None else dim.dimension


def _computed(a: Any, symbol: str, b: Any, name: str | None) -> Tensor | None:
    tensors: list[Tensor] = [side for side in (a, b) if side is not None and not isinstance(side, int)]
    if not tensors:
        return None
    dims = joined(tensors[0].dims, tensors[-1].dims)
    if a is None or b is None or any(side.raw is None for side in tensors):
        return tensors[0].copy_template_new_dim_tags(dims, name)
    device = next((side.raw.device for side in tensors if raws.is_torch(side.raw)), None)
    a, b = (x if isinstance(x, int) else align(raws.to_device(x.raw, device), x.dims, dims) for x in (a, b))
    raw = OPERATORS[symbol](a, b)
    if symbol == "+":
        raw = raw.clip(0)  # of a sequence that is too short, nothing is left
    result = tensors[0].holding_as(raws.as_array(raw), dims)
    result.name, result.sparse_dim = name or result.name, None
    return result


def get_dyn_size_ext_for_device(dim: Dim, device: Any) -> Tensor:
    """The sizes of a dynamic dimension on `device`, or on the CPU for None."""
    sizes = dim.dyn_size_ext
    if sizes is not None and (sizes.raw is None or sizes.device == str(device or "cpu")):
        return sizes
    return memo_of(dim).on(device or "cpu")


def get_size_tensor(dim: Dim, *, device: Any = None) -> Tensor:
    if dim.dimension is None:
        return get_dyn_size_ext_for_device(dim, device)
    from returnn_runtime.tensor.tensor import wrap  # which needs `Dim`

    return wrap(raws.to_device(raws.size_scalar(dim.dimension), device), (), name=f"{dim.name}:size")


def get_size_tensor_or_int(dim: Dim, *, device: Any = None) -> Tensor | int:
    return get_dyn_size_ext_for_device(dim, device) if dim.dimension is None else dim.dimension


def get_mask(dim: Dim, *, dim_order: Sequence[Dim] | None = None, device: Any = None) -> Tensor:
    """True inside each sequence and False in its padding, over this dimension and those of its sizes."""
    memo = memo_of(dim)
    dims = (*memo.sizes.dims, dim)
    if dim_order is not None:
        dims = joined(tuple(other for other in dim_order if other in dims), dims)
    device = device or defaults.device or ("cpu" if raws.is_torch(memo.sizes.raw) else None)
    mask = memo.sizes.holding_as(memo.mask(dims, dims.index(dim), memo.extent, device), dims)
    mask.name, mask.sparse_dim, mask.feature_dim = "mask", None, None
    return mask
