"""Convolutions over one to three dims. A filter is [out, in, *window], and a result [*others, out, *spatial]."""

from collections.abc import Sequence
from typing import Any

from returnn_runtime import frontend as rf
from returnn_runtime.config import behavior
from returnn_runtime.lazy import F
from returnn_runtime.modules import windows
from returnn_runtime.modules.base import Module
from returnn_runtime.modules.init import Glorot
from returnn_runtime.modules.layout import Folded
from returnn_runtime.modules.parameter import Parameter
from returnn_runtime.modules.windows import PerAxis, per_axis
from returnn_runtime.tensor import Dim, Tensor, wrap
from returnn_runtime.upstream import known_as


@known_as("returnn.frontend.conv")
def conv(
    source: Tensor,
    *,
    in_dim: Dim,
    out_dim: Dim,
    in_spatial_dims: Sequence[Dim],
    out_spatial_dims: Sequence[Dim] | None = None,
    filter: Tensor,
    filter_size: Sequence[Dim],
    padding: Any,
    strides: PerAxis = None,
    dilation_rate: PerAxis = None,
    groups: int | None = None,
    bias: Tensor | None = None,
    use_mask: bool | None = None,
) -> tuple[Tensor, list[Dim]]:
    count = len(in_spatial_dims)
    sizes, steps, rates = (per_axis(value, count, 1) for value in (filter_size, strides, dilation_rate))
    if windows.masks_input(use_mask, in_spatial_dims, "conv"):
        source = source.copy_masked(0, dims=in_spatial_dims)
    folded, margins = Folded(source, (in_dim, *in_spatial_dims)), [0] * count
    follows_batch = max(steps) > 1 and not behavior.is_on("consistent_same_padding")
    raw = folded.raw
    totals = windows.total_paddings(padding, raw.shape[2:], sizes, steps, rates, follows_batch=follows_batch)
    if windows.are_even(totals):
        margins = [total // 2 for total in totals]
    else:
        raw = windows.padded(raw, totals)
    weight, raw_bias = ordered_filter(filter, out_dim, filter_size), None if bias is None else bias.raw
    raw = getattr(F, f"conv{count}d")(raw, weight, raw_bias, steps, margins, rates, groups or 1)
    found = windows.make_conv_out_spatial_dims(
        in_spatial_dims, filter_size=sizes, padding=padding, strides=steps, dilation_rate=rates
    )
    found = windows.as_announced(out_spatial_dims, found)
    return wrap(folded.unfold(raw), (*folded.others, out_dim, *found), None, out_dim), found


def ordered_filter(weight: Tensor, first: Dim, window: Sequence[Dim]) -> Any:
    """The raw filter as [first, the other channels, *window]."""
    if weight.dims[0] == first and weight.dims[2:] == tuple(window):
        return weight.raw
    channels = sorted((dim for dim in weight.dims if dim not in window), key=lambda d: (d != first, d.match_priority))
    return weight.copy_compatible_to_dims_raw([*channels, *window])


class FilterModule(Module):
    """What convolutions and transposed ones share."""

    nd: int

    def __init__(self, in_dim: Dim, out_dim: Dim, filter_size: Any, padding: Any) -> None:
        if not (isinstance(in_dim, Dim) and isinstance(out_dim, Dim)):
            raise TypeError(f"in_dim and out_dim must be Dim objects, but are {in_dim!r} and {out_dim!r}.")
        self.in_dim, self.out_dim, self.padding = rf.dim_match_priority_when_needed(in_dim, out_dim), out_dim, padding
        sizes = filter_size if isinstance(filter_size, list | tuple) else [filter_size] * self.nd
        if len(sizes) != self.nd:
            raise ValueError(f"{self!r} needs {self.nd} filter sizes, but got {filter_size!r}.")
        self.filter_size = [size if isinstance(size, Dim) else Dim(size, name="window") for size in sizes]

    def _make_parameters(self, channels: Sequence[Dim], with_bias: bool) -> None:
        self.filter = Parameter([*channels, *self.filter_size], initial=Glorot())
        self.with_bias = with_bias
        self.bias = Parameter([self.out_dim], initial=0.0) if with_bias else None


class _Conv(FilterModule):
    def __init__(
        self,
        in_dim: Dim,
        out_dim: Dim,
        filter_size: Any,
        *,
        padding: Any,
        strides: PerAxis = None,
        dilation_rate: PerAxis = None,
        groups: int | None = None,
        with_bias: bool = True,
    ) -> None:
        super().__init__(in_dim, out_dim, filter_size, padding)
        self.strides = [strides] * self.nd if isinstance(strides, int) else strides
        self.dilation_rate, self.groups = dilation_rate, groups
        self.filter_in_dim = rf.dim_match_priority_when_needed(in_dim // (groups or 1), out_dim)
        self._make_parameters([out_dim, self.filter_in_dim], with_bias)

    def __call__(
        self, source: Tensor, *, in_spatial_dims: Sequence[Dim], out_spatial_dims: Sequence[Dim] | None = None
    ) -> tuple[Tensor, list[Dim]]:
        return conv(
            source,
            in_dim=self.in_dim,
            out_dim=self.out_dim,
            in_spatial_dims=in_spatial_dims,
            out_spatial_dims=out_spatial_dims,
            filter=self.filter,
            filter_size=self.filter_size,
            padding=self.padding,
            strides=self.strides,
            dilation_rate=self.dilation_rate,
            groups=self.groups,
            bias=self.bias if self.with_bias else None,
        )


class OneDimensional(Module):
    """Put before a module over several spatial dims, it speaks of one."""

    nd = 1

    def __call__(
        self, source: Tensor, *, in_spatial_dim: Dim, out_spatial_dim: Dim | None = None
    ) -> tuple[Tensor, Dim]:
        announced = None if out_spatial_dim is None else [out_spatial_dim]
        out, [frames] = super().__call__(source, in_spatial_dims=[in_spatial_dim], out_spatial_dims=announced)
        return out, frames


@known_as("returnn.frontend.conv")
class Conv1d(OneDimensional, _Conv):  # type: ignore[misc]
    pass


@known_as("returnn.frontend.conv")
class Conv2d(_Conv):
    nd = 2


@known_as("returnn.frontend.conv")
class Conv3d(_Conv):
    nd = 3
