"""Masking and gathering a whole state at once, as a search does.

A state holds tensors and the dimensions of its histories. Where the sizes of such a dimension change, a new one
takes its place, in the state and in each tensor that has it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from returnn_runtime.frontend.dims import replace_dim_v2
from returnn_runtime.frontend.indexing import gather, where
from returnn_runtime.frontend.packing import masked_scatter, masked_select
from returnn_runtime.frontend.shapes import expand_dims
from returnn_runtime.frontend.trees import leaves, map_leaves
from returnn_runtime.tensor import Dim, Tensor

__all__ = ["gather_nested", "mask_nested", "masked_scatter_nested", "masked_select_nested", "where_nested"]

DimMap = dict[Dim, Dim]


def gather_nested(s: Any, *, indices: Tensor, dim_map: DimMap | None = None) -> Any:
    """Gather along the sparse dimension of `indices`, in everything that has it."""
    axis = indices.sparse_dim
    if axis is None:
        raise ValueError(f"The indices {indices} need a sparse dimension.")
    new_dims = {} if dim_map is None else dim_map

    def gathered(tensor: Tensor) -> Tensor:
        return _refitted(gather(tensor, indices=indices) if axis in tensor.dims else tensor, new_dims)

    _renew_dims(s, [axis], gathered, new_dims)
    if axis.is_dynamic() and len(indices.dims) == 1:
        return _mapped(gathered, {axis: indices.dims[0]} | new_dims, s)
    return _mapped(gathered, new_dims, s)


def masked_select_nested(
    s: Any,
    *,
    mask: Tensor,
    mask_cpu: Tensor | None = None,
    dims: Sequence[Dim],
    out_dim: Dim | None = None,
    dim_map: DimMap | None = None,
) -> tuple[Any, Dim, DimMap]:
    """The selected part of the state, its dimension, and the map that `masked_scatter_nested` needs."""
    packed, new_dims = out_dim or Dim(None, name="selected"), {} if dim_map is None else dim_map
    mask = mask if mask_cpu is None else mask_cpu

    def selected(tensor: Tensor) -> Tensor:
        if any(dim in tensor.dims for dim in dims):
            tensor = _refitted(masked_select(tensor, mask=mask, dims=dims, out_dim=packed)[0], new_dims)
        return tensor

    _renew_dims(s, dims, selected, new_dims)
    return _mapped(selected, new_dims, s), packed, new_dims


def masked_scatter_nested(
    s: Any,
    backup: Any,
    *,
    mask: Tensor,
    mask_cpu: Tensor | None = None,
    dims: Sequence[Dim],
    in_dim: Dim,
    masked_select_dim_map: DimMap,
    masked_scatter_dim_map: DimMap | None = None,
) -> Any:
    """The whole state again: `s` where the mask is on, and `backup` elsewhere."""
    originals = {packed: whole for whole, packed in masked_select_dim_map.items()}
    new_dims = {} if masked_scatter_dim_map is None else masked_scatter_dim_map
    mask = mask if mask_cpu is None else mask_cpu

    def scattered(part: Tensor, rest: Tensor) -> Tensor:
        part = _refitted(part if in_dim in part.dims else expand_dims(part, [in_dim]), originals | new_dims)
        return masked_scatter(part, _refitted(rest, new_dims), mask=mask, dims=dims, in_dim=in_dim)

    for part, rest in _dim_pairs(s, backup):
        if (whole := originals.get(part, part)) != rest and whole not in new_dims:
            sizes = scattered(part.get_size_tensor(), rest.get_size_tensor())
            new_dims.update(dict.fromkeys([part, whole, rest], Dim(sizes, name=rest.name)))
    return _mapped(scattered, originals | new_dims, s, backup)


def mask_nested(
    s: Any,
    *,
    mask: Tensor,
    mask_cpu: Tensor | None = None,
    mask_value: Any,
    dim_map: DimMap | None = None,
    allow_dim_extension: bool = True,
) -> Any:
    """`s` where the mask is on, and elsewhere `mask_value`: a like state, or one value for all.

    Without `allow_dim_extension`, what lacks the dimensions of the mask stays as it is.
    """
    new_dims = {} if dim_map is None else dim_map
    others = mask_value if type(mask_value) is type(s) else map_leaves(lambda _: mask_value, s)

    def masked(tensor: Tensor, other: Any) -> Tensor:
        tensor, dims = _refitted(tensor, new_dims), mask.dims
        if isinstance(other, Tensor):
            other = _refitted(other, new_dims)
            dims, may_grow = dims + other.dims, allow_dim_extension
        else:
            other, may_grow = other or 0, allow_dim_extension and bool(other)
        if not may_grow and any(dim not in tensor.dims for dim in dims):
            return tensor
        return where(_beside(tensor, mask, mask_cpu), tensor, other, allow_broadcast_all_sources=True)

    for dim, other in _dim_pairs(s, others):
        sizes, other_sizes = dim.get_size_tensor(), other.get_size_tensor()
        if dim != other and (allow_dim_extension or mask.dims_set <= sizes.dims_set | other_sizes.dims_set):
            sizes = where(_beside(sizes, mask, mask_cpu), sizes, other_sizes, allow_broadcast_all_sources=True)
            new_dims[dim] = new_dims[other] = Dim(sizes, name=dim.name)
    return _mapped(masked, new_dims, s, others)


def where_nested(x: Any, y: Any, *, condition: Tensor, condition_cpu: Tensor | None = None) -> Any:
    return mask_nested(x, mask=condition, mask_cpu=condition_cpu, mask_value=y)


def _beside(tensor: Tensor, mask: Tensor, mask_cpu: Tensor | None) -> Tensor:
    """The mask on the device of `tensor`, so that sizes stay on the CPU."""
    if tensor.device == mask.device:
        return mask
    return mask_cpu if mask_cpu is not None and tensor.device == "cpu" else mask.holding(mask.raw.to(tensor.device))


def _renew_dims(state: Any, over: Sequence[Dim], change: Callable[[Tensor], Tensor], new_dims: DimMap) -> None:
    """Add a new dimension for each in `state` whose sizes vary over one of `over`."""
    for dim in leaves(state):
        if isinstance(dim, Dim) and dim not in new_dims and dim.is_dynamic():
            sizes = dim.get_size_tensor()
            if any(axis in sizes.dims for axis in over):
                new_dims[dim] = Dim(change(sizes), name=dim.name)


def _dim_pairs(state: Any, other: Any) -> list[tuple[Dim, Dim]]:
    pairs: list[tuple[Any, Any]] = []
    map_leaves(lambda a, b: pairs.append((a, b)), state, other)
    return [(a, b) for a, b in pairs if isinstance(a, Dim) and isinstance(b, Dim)]


def _refitted(tensor: Tensor, new_dims: DimMap) -> Tensor:
    for dim in tensor.dims if new_dims else ():
        if dim in new_dims:
            tensor = replace_dim_v2(tensor, in_dim=dim, out_dim=new_dims[dim])
    return tensor


def _mapped(change: Callable[..., Tensor], new_dims: DimMap, state: Any, *others: Any) -> Any:
    def apply(leaf: Any, *beside: Any) -> Any:
        if isinstance(leaf, Tensor):
            return change(leaf, *beside)
        if leaf is not None and not isinstance(leaf, Dim):
            raise TypeError(f"A state may hold tensors, dimensions and None, but not {leaf!r}.")
        return None if leaf is None else new_dims.get(leaf, leaf)

    return map_leaves(apply, state, *others)
