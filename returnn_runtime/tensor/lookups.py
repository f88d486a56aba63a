"""The methods of `Tensor` that find one of its dimensions."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from returnn_runtime.tensor.axes import axis_of, sources_of
from returnn_runtime.tensor.dim import Dim
from returnn_runtime.upstream import known_as

if TYPE_CHECKING:
    from returnn_runtime.tensor.tensor import Tensor

_ROLES = {"b": "batch", "t": "time", "f": "feature"}


@known_as("returnn.tensor.dim")
class VerifyOutShapeException(ValueError):
    """A tensor has other dimensions than `verify_out_shape` was given."""


def get_axis_from_description(tensor: Tensor, axis: Dim | int | str, allow_int: Any = None) -> int:
    """The place of a dimension, or of "B", "T" or "F"."""
    if isinstance(axis, Dim):
        return axis_of(tensor.dims, axis)
    if isinstance(axis, int):
        return range(len(tensor.dims))[axis]
    role = _ROLES.get(str(axis).lower(), str(axis).lower())
    found: int | None = getattr(tensor, f"{role}_dim_axis", None)
    if found is None:
        raise ValueError(f"{tensor} has no {role} dimension.")
    return found


def get_axes_from_description(tensor: Tensor, axes: Any, allow_int: Any = None) -> list[int]:
    wanted = axes if isinstance(axes, list | tuple) else [] if axes is None else [axes]
    present = [axis for axis in wanted if not isinstance(axis, Dim) or axis in tensor.dims]
    return list(dict.fromkeys(get_axis_from_description(tensor, axis) for axis in present))


def find_matching_dim_map(
    tensor: Tensor, other: Tensor, other_axes: Sequence[int], is_equal_opts: Any = None
) -> dict[int, int]:
    """For each of `other_axes`, the axis with the same dimension here."""
    sources = sources_of([other.dims[axis] for axis in other_axes], tensor.dims)
    return {axis: sources.index(index) for index, axis in enumerate(other_axes)}


def get_dim_tag(tensor: Tensor, axis: int) -> Dim:
    return tensor.dims[axis]


def get_dim(tensor: Tensor, axis: int) -> Any:
    return tensor.dims[axis].extent if tensor.raw is None else tensor.raw.shape[axis]


def get_batch_dim_tag(tensor: Tensor) -> Dim:
    return tensor.dims[get_axis_from_description(tensor, "B")]


def get_time_dim_tag(tensor: Tensor) -> Dim:
    return tensor.dims[get_axis_from_description(tensor, "T")]


def get_dyn_size_tags(tensor: Tensor) -> list[Dim]:
    return [dim for dim in tensor.dims if dim.need_masking()]


def get_sequence_lengths(tensor: Tensor) -> Any:
    return get_time_dim_tag(tensor).get_size_tensor().raw


def have_batch_axis(tensor: Tensor) -> bool:
    return tensor.batch_dim_axis is not None


def have_time_axis(tensor: Tensor) -> bool:
    return tensor.time_dim_axis is not None


def have_feature_axis(tensor: Tensor) -> bool:
    return tensor.feature_dim is not None


def remaining_dims(tensor: Tensor, remove: Dim | Iterable[Dim] | None = None) -> list[Dim]:
    """The dimensions in their order, without those in `remove`, which must be there."""
    dims = list(tensor.dims)
    for dim in [remove] if isinstance(remove, Dim) else remove or ():
        if dim not in dims:
            raise ValueError(f"{tensor} has no dimension {dim}.")
        dims.remove(dim)
    return dims


def verify_out_shape(tensor: Tensor, out_shape: Collection[Dim], allow_missing_implicit_dims: bool = False) -> None:
    """Implicit dimensions are the sparse one, and those that the sizes vary over."""
    sizes = [dim.dyn_size_ext for dim in tensor.dims]
    implicit = {over for known in sizes if known is not None for over in known.dims} | {tensor.sparse_dim} - {None}
    needed = tensor.dims_set | (set() if allow_missing_implicit_dims else implicit)
    if not needed <= set(out_shape) <= tensor.dims_set | implicit:
        raise VerifyOutShapeException(f"{tensor} does not have the dimensions {sorted(out_shape)}.")
