"""Finding dimensions among the axes of a tensor, and lining a raw tensor up with other dimensions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from returnn_runtime.tensor.raw import expand, permute

if TYPE_CHECKING:
    from returnn_runtime.tensor.dim import Dim

_ALL = slice(None)


def axis_of(dims: Sequence[Dim], dim: Dim) -> int:
    """Where `dim` is. Of equal dimensions, the one with the highest `match_priority` is meant."""
    count = dims.count(dim)
    if count == 1:
        return dims.index(dim)
    if not count:
        raise ValueError(f"{dim} is not among the dimensions {list(dims)}.")
    return _preferred(dims, [axis for axis, own in enumerate(dims) if own == dim])


def _preferred(dims: Sequence[Dim], axes: list[int]) -> int:
    first, *others = sorted(axes, key=lambda axis: -dims[axis].match_priority)
    if others and dims[first].match_priority == dims[others[0]].match_priority:
        raise ValueError(
            f"{dims[first]} is ambiguous among {list(dims)}. Tell the two apart with dim.copy(match_priority=1), "
            "or give one another name with rf.replace_dim."
        )
    return first


def sources_of(dims: Sequence[Dim], target: Sequence[Dim]) -> list[int | None]:
    """For each dimension of `target`, the axis of `dims` that goes there. All of `dims` must find a place."""
    places = {id(dim): axis for axis, dim in enumerate(dims)}
    sources = [places.pop(id(dim), None) for dim in target]
    if len(sources) - sources.count(None) == len(dims):
        return sources
    free = [axis for axis in range(len(dims)) if axis not in sources]
    for place, dim in enumerate(target):
        if sources[place] is None and (equal := [axis for axis in free if dims[axis] == dim]):
            sources[place] = axis = equal[0] if dims[equal[0]] is dim else _preferred(dims, equal)
            free.remove(axis)
    if free:
        raise ValueError(f"A tensor with the dimensions {list(dims)} does not fit the dimensions {list(target)}.")
    return sources


def align(raw: Any, dims: Sequence[Dim], target: Sequence[Dim], *, unbroadcast: bool = False) -> Any:
    """A view of `raw` in the order of `target`. What it lacks has size 1, or with `unbroadcast` its full size."""
    if dims is target:
        return raw
    sources = sources_of(dims, target)
    order = sources if len(dims) == len(target) else [axis for axis in sources if axis is not None]
    if order != list(range(len(order))):
        raw = permute(raw, order)  # type: ignore[arg-type]
    if len(order) == len(sources):
        return raw
    raw = raw[tuple([None if axis is None else _ALL for axis in sources])]
    if unbroadcast:
        lengths = zip(sources, target, raw.shape, strict=True)
        return expand(raw, [dim.extent if axis is None else length for axis, dim, length in lengths])
    return raw


def joined(first: tuple[Dim, ...], second: Sequence[Dim]) -> tuple[Dim, ...]:
    """`first`, and then what only `second` has. It is `first` itself if there is nothing of the kind."""
    unmatched, more = list(first), []
    for dim in second:
        if dim in unmatched:
            unmatched.remove(dim)
        else:
            more.append(dim)
    return (*first, *more) if more else first


def replaced(dims: tuple[Dim, ...], axis: int, *new: Dim) -> tuple[Dim, ...]:
    """`dims` with `new` in place of the one at `axis`, which is not negative."""
    return dims[:axis] + new + dims[axis + 1 :]
