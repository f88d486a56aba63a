"""Sliding windows: how many there are, and how their input is masked."""

from collections.abc import Sequence
from typing import Any

from returnn_runtime import frontend as rf
from returnn_runtime.frontend.dims import masks_by_default
from returnn_runtime.lazy import F
from returnn_runtime.tensor import Dim, Tensor
from returnn_runtime.upstream import known_as

PerAxis = int | Sequence[int] | None


def per_axis(value: Any, count: int, default: Any = None) -> list[Any]:
    """`value` for each of `count` axes. A static `Dim` stands for its size."""
    values = list(value) if isinstance(value, list | tuple) else [default if value is None else value] * count
    if len(values) != count:
        raise ValueError(f"Expected one entry for each of {count} spatial dims, but got {value!r}.")
    return [entry.dimension if isinstance(entry, Dim) else entry for entry in values]


def masks_input(use_mask: bool | None, dims: Sequence[Dim], operation: str) -> bool:
    is_padded = any(dim.need_masking() for dim in dims)
    return is_padded and (masks_by_default(operation) if use_mask is None else use_mask)


def halves(total: Any) -> tuple[Any, Any]:
    """Padding before and after. The odd frame goes after."""
    return total // 2, total - total // 2


def _checked(padding: Any) -> Any:
    if isinstance(padding, str) and padding.lower() in ("same", "valid"):
        return "same" if padding.lower() == "same" else 0
    if not isinstance(padding, int) or padding < 0:
        raise ValueError(f'padding must be "same", "valid" or a number of frames, but is {padding!r}.')
    return padding


def total_paddings(
    padding: Any, lengths: Sequence[Any], sizes: list[int], steps: list[int], rates: list[int], *, follows_batch: bool
) -> list[Any]:
    """For each axis, the frames to add on both sides together.

    With `follows_batch`, "same" adds no more than the longest sequence needs, which shifts the others' windows.
    """
    totals = []
    for entry, length, size, step, rate in zip(
        per_axis(padding, len(sizes)), lengths, sizes, steps, rates, strict=True
    ):
        unused = (length - 1) % step if follows_batch and step > 1 else 0
        totals.append((size - 1) * rate - unused if _checked(entry) == "same" else 2 * _checked(entry))
    return totals


def are_even(totals: list[Any]) -> bool:
    """Whether torch's own padding will do, which is the same on both sides and no variable of a traced graph."""
    return all(isinstance(total, int) and total >= 0 and not total % 2 for total in totals)


def padded(raw: Any, totals: list[Any], value: float = 0.0) -> Any:
    return F.pad(raw, [side for total in reversed(totals) for side in halves(total)], value=value)


@known_as("returnn.frontend.conv")
def calc_conv_out_length(
    in_length: Any,
    *,
    filter_size: int | Dim,
    stride: int,
    padding: str | int,
    dilation_rate: int = 1,
    name: str | None = None,
) -> Any:
    """`in_length` and the result are both an int, a `Dim` or a `Tensor`."""
    starts = in_length
    if (padding := _checked(padding)) != "same":
        before, after = halves((per_axis(filter_size, 1)[0] - 1) * dilation_rate)
        if isinstance(in_length, Dim):
            starts = (padding - before) + in_length + (padding - after)
        else:
            starts = in_length + (2 * padding - before - after)
            starts = rf.maximum(starts, 0) if isinstance(starts, Tensor) else max(starts, 0)
    return starts.ceildiv_right(stride) if isinstance(starts, Dim) else (starts + (stride - 1)) // stride


@known_as("returnn.frontend.conv")
def make_conv_out_spatial_dims(
    in_spatial_dims: Sequence[Dim],
    *,
    filter_size: Any,
    padding: Any,
    strides: PerAxis = 1,
    dilation_rate: PerAxis = 1,
    description_prefix: str | None = None,
) -> list[Dim]:
    options = (per_axis(value, len(in_spatial_dims), 1) for value in (filter_size, strides, padding, dilation_rate))
    return [
        calc_conv_out_length(dim, filter_size=size, stride=stride, padding=pad, dilation_rate=rate)
        for dim, size, stride, pad, rate in zip(in_spatial_dims, *options, strict=True)
    ]


@known_as("returnn.frontend.conv")
def calc_transposed_conv_out_length(
    in_length: Any,
    *,
    filter_size: int | Dim,
    padding: str,
    output_padding: int | None = None,
    stride: int | None = None,
    dilation_rate: int = 1,
    name: str | None = None,
) -> Any:
    """The stride defaults to the filter's size."""
    if padding != "valid":
        raise ValueError(f'The padding of a transposed convolution must be "valid", but is {padding!r}.')
    size = per_axis(filter_size, 1)[0]
    stride = stride or size
    overlap = (size - 1) * dilation_rate + 1 - stride
    return in_length * stride + (max(overlap, 0) if output_padding is None else overlap + output_padding)


@known_as("returnn.frontend.conv")
def make_transposed_conv_out_spatial_dims(
    in_spatial_dims: Sequence[Dim],
    *,
    filter_size: Any,
    padding: str,
    output_padding: PerAxis = None,
    strides: PerAxis = None,
    dilation_rate: PerAxis = 1,
    description_prefix: str | None = None,
) -> list[Dim]:
    options = (per_axis(value, len(in_spatial_dims)) for value in (filter_size, strides, output_padding, dilation_rate))
    return [
        calc_transposed_conv_out_length(
            dim, filter_size=size, padding=padding, stride=stride, output_padding=extra, dilation_rate=rate or 1
        )
        for dim, size, stride, extra, rate in zip(in_spatial_dims, *options, strict=True)
    ]


def as_announced(announced: Sequence[Dim] | None, found: list[Dim]) -> list[Dim]:
    """The dims that the caller has named for a result, which get the sizes that they lack."""
    for named, dim in zip(announced or (), found, strict=bool(announced)):
        if named.is_dynamic() and named.dyn_size is None:
            named.declare_same_as(dim)
    return list(announced or found)
