"""The methods of `Tensor` that give it other dimensions: templates, transposes and broadcasts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from returnn_runtime.tensor.axes import align, replaced, sources_of
from returnn_runtime.tensor.dim import Dim
from returnn_runtime.tensor.raw import permute

if TYPE_CHECKING:
    from returnn_runtime.tensor.tensor import Tensor


def copy_template_new_dim_tags(
    tensor: Tensor, new_dim_tags: Sequence[Dim], name: str | None = None, keep_special_axes: bool = False
) -> Tensor:
    """A template with other dimensions. The feature dimension is kept if it is among them, or else by its place."""
    template = tensor.holding_as(None, tuple(new_dim_tags))
    template.name, template.dtype = name or tensor.name, tensor.dtype
    if keep_special_axes and (axis := tensor.feature_dim_axis) is not None:
        template.feature_dim = template.dims[axis]
    return template


def copy_template_replace_dim_tag(tensor: Tensor, axis: int, new_dim_tag: Dim, name: str | None = None) -> Tensor:
    axis = range(len(tensor.dims))[axis]
    template = copy_template_new_dim_tags(tensor, replaced(tensor.dims, axis, new_dim_tag), name)
    template.feature_dim = feature_dim_after(tensor, axis, new_dim_tag)
    return template


def feature_dim_after(tensor: Tensor, axis: int, new: Dim) -> Dim | None:
    """The feature dimension once `new` stands at `axis`."""
    feature = tensor.feature_dim
    if feature is None or feature != tensor.dims[axis] or tensor.feature_dim_axis != axis:
        return feature
    return None if feature.is_feature_dim() and not new.is_feature_dim() else new


def copy_template_excluding_axis(tensor: Tensor, exclude_axis: int, name: str | None = None) -> Tensor:
    return copy_template_new_dim_tags(tensor, replaced(tensor.dims, range(len(tensor.dims))[exclude_axis]), name)


def copy_transpose(tensor: Tensor, perm: Sequence[Dim] | Sequence[int], *, allow_int: bool = True) -> Tensor:
    """The same values with the axes in another order, given by dimensions or by their present places."""
    order: Any = perm
    if len(perm) != len(tensor.dims):
        raise ValueError(f"{tensor} cannot be put in the order {list(perm)}: the dimensions differ.")
    if perm and isinstance(perm[0], int):
        dims = tuple([tensor.dims[axis] for axis in order])
    else:
        dims, order = tuple(order), sources_of(tensor.dims, order)
    if tensor.raw is None:
        return copy_template_new_dim_tags(tensor, dims)
    moved = tensor.holding(tensor.raw if list(order) == list(range(len(dims))) else permute(tensor.raw, order))
    moved.dims = dims
    return moved


def copy_move_axis(tensor: Tensor, old_axis: int, new_axis: int) -> Tensor:
    order = list(range(len(tensor.dims)))
    order.insert(order[new_axis], order.pop(old_axis))
    return copy_transpose(tensor, order)


def copy_swap_axes(tensor: Tensor, axis1: int, axis2: int) -> Tensor:
    order = list(range(len(tensor.dims)))
    order[axis1], order[axis2] = order[axis2], order[axis1]
    return copy_transpose(tensor, order)


def copy_as_batch_major(tensor: Tensor) -> Tensor:
    return copy_move_axis(tensor, tensor.get_axis_from_description("B"), 0)


def copy_as_time_major(tensor: Tensor) -> Tensor:
    return copy_move_axis(tensor, tensor.get_axis_from_description("T"), 0)


def copy_with_feature_last(tensor: Tensor) -> Tensor:
    return copy_move_axis(tensor, tensor.get_axis_from_description("F"), -1)


def copy_compatible_to_dims_raw(
    tensor: Tensor, dims: Sequence[Dim], *, add_dims: bool = True, unbroadcast: bool = False
) -> Any:
    """The raw tensor with its axes in the order of `dims`, and an axis of size 1 for each that it lacks."""
    if tensor.raw is None or (not add_dims and len(dims) != len(tensor.dims)):
        raise ValueError(f"{tensor} has no raw tensor with the dimensions {list(dims)}.")
    return align(tensor.raw, tensor.dims, dims, unbroadcast=unbroadcast)


def copy_compatible_to_dims(
    tensor: Tensor, dims: Sequence[Dim], *, add_dims: bool = True, unbroadcast: bool = False
) -> Tensor:
    """Like `copy_compatible_to_dims_raw`. An added axis of size 1 is a new dimension."""
    own = tuple(
        dim if unbroadcast or axis is not None or dim.dimension == 1 else Dim(1, name=f"{dim.name}:broadcast")
        for dim, axis in zip(dims, sources_of(tensor.dims, dims), strict=True)
    )
    if tensor.raw is None:
        return copy_template_new_dim_tags(tensor, own)
    return tensor.holding_as(copy_compatible_to_dims_raw(tensor, dims, add_dims=add_dims, unbroadcast=unbroadcast), own)


def copy_compatible_to(
    tensor: Tensor,
    data: Tensor,
    add_dims: bool = True,
    unbroadcast: bool = False,
    check_sparse: bool = True,
    check_dtype: bool = True,
) -> Tensor:
    if (check_sparse and tensor.sparse != data.sparse) or (check_dtype and tensor.dtype != data.dtype):
        raise ValueError(f"{tensor} and {data} differ in their dtype or in being sparse.")
    fitted = copy_compatible_to_dims(tensor, data.dims, add_dims=add_dims, unbroadcast=unbroadcast)
    if not fitted.sparse:
        fitted.feature_dim_axis = data.feature_dim_axis
    return fitted


def copy_add_dim_by_tag(tensor: Tensor, dim_tag: Dim, unbroadcast: bool = False, axis: int | None = None) -> Tensor:
    dims = list(tensor.dims)
    axis = default_axis(tensor.dims, tensor.feature_dim, dim_tag) if axis is None else range(len(dims) + 1)[axis]
    dims.insert(axis, dim_tag)
    return copy_compatible_to_dims(tensor, dims, unbroadcast=unbroadcast)


def default_axis(dims: Sequence[Dim], feature: Dim | None, new: Dim) -> int:
    """Where a new dimension goes: the batch first, and others after their like."""
    if new.is_batch_dim():
        return 0
    feature_axis = None if feature is None else dims.index(feature)
    if new.is_feature_dim():
        return len(dims) if feature_axis is None else feature_axis + 1
    others = [axis for axis, dim in enumerate(dims) if not dim.is_batch_dim()]
    if new.is_dynamic() and (dynamic := [axis for axis in others if dims[axis].is_dynamic()]):
        return dynamic[-1] + 1
    if new.is_spatial_dim():
        if spatial := [axis for axis in others if axis != feature_axis or dims[axis].is_dynamic()]:
            return spatial[-1] + 1
        if feature_axis is not None:
            return feature_axis
    return len(dims)
