"""Moving along one axis: slices, shifts, windows and repetitions."""

from __future__ import annotations

from typing import Any

from returnn_runtime.frontend.arguments import result_dim
from returnn_runtime.frontend.dims import masks_by_default, range_over_dim, range_over_dim_strided, with_axis
from returnn_runtime.frontend.indexing import gather
from returnn_runtime.frontend.joining import pad
from returnn_runtime.frontend.shapes import axis_for_new
from returnn_runtime.lazy import torch
from returnn_runtime.tensor import Dim, Tensor, wrap
from returnn_runtime.tensor.axes import align, axis_of
from returnn_runtime.tensor.raw import as_extent

__all__ = ["repeat", "reverse_sequence", "shift_left", "shift_right", "slice", "window"]


def slice(
    source: Tensor,
    *,
    axis: Dim,
    start: int | Tensor | None = None,
    end: int | Tensor | None = None,
    step: int | Tensor | None = None,
    size: int | Tensor | Dim | None = None,
    out_dim: Dim | None = None,
) -> tuple[Tensor, Dim]:
    """A part of `axis`, up to `end` or of `size`. Negative numbers count from the end of each sequence."""
    start, step = 0 if start is None else start, 1 if step is None else step
    is_dense = not isinstance(step, Tensor) and step == 1
    if not isinstance(step, Tensor) and step < 1:
        raise ValueError(f"The step of rf.slice must be positive, but is {step}. Use rf.reverse_sequence.")
    if size is None:
        part = _span(axis, start, end)
        part = part.ceildiv_right(Dim(step) if isinstance(step, Tensor) else step)
    else:
        part = size if isinstance(size, Dim) else Dim(size, name="slice")
    out_dim = result_dim(out_dim, part)
    if not isinstance(start, Tensor) and start < 0:
        start = axis.get_size_tensor_or_int() + start
    if not is_dense or (isinstance(start, Tensor) and start.dims):
        offsets = range_over_dim(out_dim, device=source.device) * step
        start = start.holding(start.raw.to(source.device)) if isinstance(start, Tensor) else start
        return gather(source, indices=start + offsets, axis=axis, clip_to_valid=True), out_dim
    place = axis_of(source.dims, axis)
    raw = source.raw.narrow(place, as_extent(start.raw) if isinstance(start, Tensor) else start, part.extent)
    return with_axis(source, place, raw, out_dim), out_dim


def _span(axis: Dim, start: int | Tensor, end: int | Tensor | None) -> Dim:
    ends_from_behind = end is None or (not isinstance(end, Tensor) and end < 0)
    if not ends_from_behind:
        if not isinstance(start, Tensor) and start < 0:
            raise ValueError("In rf.slice, a negative `start` needs an `end` that is negative too, or none.")
        return Dim(end - start, name="slice")  # type: ignore[operator]
    dropped: Any = 0 if end is None else -end
    if isinstance(start, Tensor):
        return Dim(axis.get_size_tensor(device=start.device) - dropped - start, name="slice")
    return Dim(-start - dropped, name="slice") if start < 0 else axis.sub_left(start).sub_right(dropped)


def shift_right(source: Tensor, *, axis: Dim, pad_value: Any, amount: int = 1) -> Tensor:
    padded, (longer,) = pad(source, axes=[axis], padding=[(amount, 0)], value=pad_value)
    return slice(padded, axis=longer, size=axis)[0]


def shift_left(source: Tensor, *, axis: Dim, pad_value: Any, amount: int = 1) -> Tensor:
    padded, (longer,) = pad(source, axes=[axis], padding=[(0, amount)], value=pad_value, handle_dynamic_dims=True)
    return slice(padded, axis=longer, start=amount, size=axis)[0]


def reverse_sequence(tensor: Tensor, *, axis: Dim, handle_dynamic_dims: bool = True) -> Tensor:
    if not (handle_dynamic_dims and axis.need_masking()):
        return tensor.holding(tensor.raw.flip(axis_of(tensor.dims, axis)))
    last = axis.get_size_tensor(device=tensor.device) - 1
    indices = last - range_over_dim(axis, device=tensor.device)
    return gather(tensor, indices=indices, axis=axis, clip_to_valid=True)


def window(
    source: Tensor,
    *,
    spatial_dim: Dim,
    window_dim: Dim,
    window_right: Dim | int | None = None,
    window_left: Dim | int | None = None,
    padding: str = "same",
    pad_value: Any = None,
    stride: int = 1,
    out_spatial_dim: Dim | None = None,
    use_mask: bool | None = None,
) -> tuple[Tensor, Dim]:
    """The frames around each frame, along `window_dim`."""
    if window_dim.dimension is None or padding not in ("same", "valid"):
        raise ValueError(f'rf.window needs a static window and "same" or "valid", not {window_dim} and {padding!r}.')
    if spatial_dim.need_masking() and (masks_by_default("window") if use_mask is None else use_mask):
        source = source.copy_masked(0, dims=[spatial_dim])
    first_axis = min(axis_of(source.dims, spatial_dim), axis_for_new(source, window_dim))
    frames, reach = spatial_dim, window_dim.dimension - 1
    if padding == "same":
        left, right = (side.extent if isinstance(side, Dim) else side for side in (window_left, window_right))
        left = (reach // 2 if right is None else reach - right) if left is None else left
        right = reach - left if right is None else right
        source, (frames,) = pad(source, axes=[spatial_dim], padding=[(left, right)], value=pad_value)
    starts, out_dim = range_over_dim_strided(
        spatial_dim if padding == "same" else spatial_dim - window_dim + 1,
        stride=stride,
        out_dim=out_spatial_dim,
        device=source.device,
    )
    indices = starts + range_over_dim(window_dim, device=source.device)
    windows = gather(source, indices=indices, axis=frames)
    if stride == 1:  # RETURNN's order of the axes, which code that reads the raw tensor relies on
        others = windows.remaining_dims([window_dim, out_dim])
        windows = windows.copy_transpose([*others[:first_axis], window_dim, out_dim, *others[first_axis:]])
    return windows, out_dim


def repeat(
    values: Tensor, *, in_spatial_dim: Dim, repeats: Tensor, out_spatial_dim: Dim | None = None
) -> tuple[Tensor, Dim]:
    """Each frame as often as `repeats` says."""
    counts = repeats.copy_masked(0, dims=[in_spatial_dim])
    batch = tuple(counts.remaining_dims(in_spatial_dim))
    raw = align(counts.raw, counts.dims, (*batch, in_spatial_dim))
    out_dim = result_dim(out_spatial_dim, Dim(wrap(raw.sum(-1, dtype=raw.dtype).cpu(), batch), name="repeated"))
    places = torch.arange(out_dim.extent, device=raw.device).expand(*raw.shape[:-1], -1)
    frames = torch.searchsorted(raw.cumsum(-1).contiguous(), places.contiguous(), right=True)
    return gather(values, indices=wrap(frames, (*batch, out_dim)), axis=in_spatial_dim, clip_to_valid=True), out_dim
