"""Operations about dimensions: counting along them, measuring them, and putting one in place of another."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from returnn_runtime.config import behavior
from returnn_runtime.frontend.arguments import Dims, as_dims, result_dim, torch_dtype
from returnn_runtime.lazy import F, torch
from returnn_runtime.tensor import Dim, Tensor, wrap
from returnn_runtime.tensor.axes import axis_of, replaced
from returnn_runtime.tensor.copies import feature_dim_after
from returnn_runtime.tensor.defaults import defaults

__all__ = [
    "dim_match_priority_when_needed",
    "last_frame_position_of_dim",
    "linspace_over_dim",
    "masked_fraction_of_shape",
    "num_elements_of_shape",
    "range_over_dim",
    "range_over_dim_strided",
    "range_over_merged_dims",
    "replace_dim",
    "replace_dim_v2",
    "set_sparse_dim",
    "use_mask_default",
]


def range_over_dim(dim: Dim, *, dtype: str | None = None, device: Any = None) -> Tensor:
    """0, 1, 2 and so on along `dim`. As integers they are sparse indices into it."""
    dtype = dtype or (defaults.int_dtype if dim.is_static() else dim.get_size_tensor().dtype)
    raw = torch.arange(dim.extent, dtype=torch_dtype(dtype), device=device or defaults.device)
    return wrap(raw, (dim,), dim if "int" in dtype else None, name="range")


def range_over_dim_strided(
    dim: Dim, *, stride: int | Tensor, out_dim: Dim | None = None, dtype: str | None = None, device: Any = None
) -> tuple[Tensor, Dim]:
    out_dim = result_dim(out_dim, dim.ceildiv_right(Dim(stride) if isinstance(stride, Tensor) else stride))
    return range_over_dim(out_dim, dtype=dtype, device=device) * stride, out_dim


def range_over_merged_dims(dims: Sequence[Dim], *, dtype: str | None = None, device: Any = None) -> Tensor:
    """Each element's place in the flattened tensor."""
    flat = range_over_dim(math.prod(dims[1:], start=dims[0]), dtype=dtype, device=device)
    return flat.holding_as(flat.raw.reshape([dim.extent for dim in dims]), tuple(dims))


def linspace_over_dim(
    dim: Dim, start: Any = 0.0, end: Any = 1.0, *, dtype: str | None = None, device: Any = None
) -> Tensor:
    """Even steps from `start` to just before `end`."""
    steps = range_over_dim(dim, dtype=dtype or defaults.float_dtype, device=device)
    sizes = dim.get_size_tensor(device=steps.device)
    fractions = steps / sizes.holding(sizes.raw.clamp_min(1))
    spaced: Tensor = fractions * (end - start) + start
    return spaced


def with_axis(source: Tensor, axis: int, raw: Any, dim: Dim) -> Tensor:
    """`raw`, which is laid out like `source` but has `dim` at `axis`."""
    return wrap(raw, replaced(source.dims, axis, dim), source.sparse_dim, feature_dim_after(source, axis, dim))


def replace_dim(source: Tensor, *, in_dim: Dim, out_dim: Dim | None = None) -> tuple[Tensor, Dim]:
    """The same values under another dimension, by default a new one of the same sizes."""
    if out_dim is None:
        out_dim = in_dim.copy(same_as_self=False, description=f"{in_dim.name}:new")
    out_dim, axis = result_dim(out_dim, in_dim), axis_of(source.dims, in_dim)
    if source.raw is None:
        return source.copy_template_replace_dim_tag(axis, out_dim), out_dim
    if out_dim.dimension not in (None, source.raw.shape[axis]):
        raise ValueError(f"{out_dim} cannot replace {in_dim} in {source}: their sizes differ.")
    return with_axis(source, axis, source.raw, out_dim), out_dim


def replace_dim_v2(
    source: Tensor, *, in_dim: Dim, out_dim: Dim, allow_expand: bool = True, allow_shrink: bool = True
) -> Tensor:
    """Like `replace_dim`, but cuts the axis or fills it with zeros to the length of `out_dim`."""
    axis, raw = axis_of(source.dims, in_dim), source.raw
    growth = out_dim.extent - raw.shape[axis]
    if out_dim in source.dims or (growth > 0 and not allow_expand) or (growth < 0 and not allow_shrink):
        raise ValueError(f"{out_dim}, which is longer by {growth}, cannot replace {in_dim} in {source}.")
    if growth < 0:
        raw = raw.narrow(axis, 0, out_dim.extent)
    elif growth > 0:
        raw = source.copy_masked(0, dims=[in_dim]).raw if behavior.is_on("pad_per_sequence") else raw
        raw = F.pad(raw, [0, 0] * (raw.ndim - axis - 1) + [0, growth])
    return with_axis(source, axis, raw, out_dim)


def set_sparse_dim(source: Tensor, sparse_dim: Dim | None) -> Tensor:
    result = source.copy()
    result.sparse_dim = sparse_dim
    return result


def dim_match_priority_when_needed(dim: Dim, *other_dims: Dim) -> Dim:
    """`dim`, set apart from any of `other_dims` that equals it, as the input side of a square matrix must be."""
    return dim.copy(match_priority=1) if dim in other_dims else dim


def num_elements_of_shape(
    dims: Dims, *, use_mask: bool = True, device: Any = None, source: Tensor | None = None
) -> Tensor | int:
    """The number of values, which with `use_mask` leaves out the padding."""
    dims = as_dims(dims)
    device = device or (None if source is None else source.device)
    if not use_mask:
        return math.prod(dim.get_dim_value_tensor() for dim in dims)
    sizes = [dim.get_size_tensor_or_int(device=device) for dim in dims]
    # A dimension that other sizes vary over is counted by summing over it.
    summed = [dim for dim in dims if any(isinstance(size, Tensor) and dim in size.dims for size in sizes)]
    count: Any = math.prod(size for dim, size in zip(dims, sizes, strict=True) if dim not in summed)
    if summed:
        raw = count.copy_masked(0, dims=summed).raw.sum([axis_of(count.dims, dim) for dim in summed])
        count = wrap(raw, tuple(count.remaining_dims(summed)))
    return count  # type: ignore[no-any-return]


def masked_fraction_of_shape(dims: Dims, *, inverse: bool = False, device: Any = None) -> Any:
    """The share of the elements that are not padding."""
    if not any(dim.need_masking() for dim in as_dims(dims)):
        return 1
    values, all_ = (num_elements_of_shape(dims, use_mask=use_mask, device=device) for use_mask in (True, False))
    return all_ / values if inverse else values / all_


def last_frame_position_of_dim(dim: Dim, *, device: Any = None, allow_scalar_on_cpu: bool = True) -> Tensor | int:
    if dim.dimension is not None:
        return max(dim.dimension - 1, 0)
    if device is None and (dim.need_masking() or not allow_scalar_on_cpu):
        device = defaults.device
    sizes = dim.get_size_tensor(device=device)
    return set_sparse_dim(sizes.holding((sizes.raw - 1).clip(0)), dim)


def use_mask_default(
    *,
    default: bool | None = None,
    default_false_for_behavior_version_up_to: int | None = None,
    func_name: str | None = None,
) -> bool | None:
    """Whether an operation masks the padding: by `rf_use_mask`, else `rf_use_mask_<func_name>`, else the version."""
    for key in "rf_use_mask", f"rf_use_mask_{func_name}":
        if (chosen := behavior.config_switch(key)) is not None:
            return chosen
    return False if behavior.BehaviorVersion.get() <= (default_false_for_behavior_version_up_to or 0) else default


def masks_by_default(operation: str) -> bool:
    return bool(use_mask_default(default=behavior.is_on("use_mask"), func_name=operation))
