"""Transposed convolutions, which make a sequence longer. A filter is [in, out, *window]."""

from collections.abc import Sequence
from typing import Any

from returnn_runtime.lazy import F
from returnn_runtime.modules import windows
from returnn_runtime.modules.convolution import FilterModule, OneDimensional, ordered_filter
from returnn_runtime.modules.layout import Folded
from returnn_runtime.modules.windows import PerAxis, per_axis
from returnn_runtime.tensor import Dim, Tensor, wrap
from returnn_runtime.upstream import known_as


@known_as("returnn.frontend.conv")
def transposed_conv(
    source: Tensor,
    *,
    in_dim: Dim,
    out_dim: Dim,
    in_spatial_dims: Sequence[Dim],
    out_spatial_dims: Sequence[Dim] | None = None,
    filter: Tensor,
    filter_size: Sequence[Dim],
    padding: str,
    remove_padding: PerAxis = 0,
    output_padding: PerAxis = None,
    strides: PerAxis = None,
    bias: Tensor | None = None,
    use_mask: bool | None = None,
) -> tuple[Tensor, list[Dim]]:
    """The strides default to the filter's sizes. `remove_padding` cuts frames off the end."""
    count = len(in_spatial_dims)
    sizes, steps = per_axis(filter_size, count), per_axis(strides or filter_size, count)
    gaps = [max(step - size, 0) for size, step in zip(sizes, steps, strict=True)]
    extras, cuts = (
        per_axis(gaps if output_padding is None else output_padding, count),
        per_axis(remove_padding, count, 0),
    )
    full = windows.make_transposed_conv_out_spatial_dims(
        in_spatial_dims, filter_size=sizes, padding=padding, output_padding=extras, strides=steps
    )
    if windows.masks_input(use_mask, in_spatial_dims, "transposed_conv"):
        source = source.copy_masked(0, dims=in_spatial_dims)
    folded = Folded(source, (in_dim, *in_spatial_dims))
    weight, raw_bias = ordered_filter(filter, in_dim, filter_size), None if bias is None else bias.raw
    raw = getattr(F, f"conv_transpose{count}d")(folded.raw, weight, raw_bias, steps, 0, extras)
    raw = raw[(..., *(slice(-cut or None) for cut in cuts))]
    found = windows.as_announced(out_spatial_dims, [dim - cut for dim, cut in zip(full, cuts, strict=True)])
    return wrap(folded.unfold(raw), (*folded.others, out_dim, *found), None, out_dim), found


class _TransposedConv(FilterModule):
    def __init__(
        self,
        in_dim: Dim,
        out_dim: Dim,
        filter_size: Any,
        *,
        padding: str,
        remove_padding: PerAxis = 0,
        output_padding: PerAxis = None,
        strides: PerAxis = None,
        with_bias: bool = True,
    ) -> None:
        super().__init__(in_dim, out_dim, filter_size, padding)
        self.strides = [strides] * self.nd if isinstance(strides, int) else strides
        self.remove_padding, self.output_padding = remove_padding, output_padding
        self._make_parameters([self.in_dim, out_dim], with_bias)

    def __call__(
        self, source: Tensor, *, in_spatial_dims: Sequence[Dim], out_spatial_dims: Sequence[Dim] | None = None
    ) -> tuple[Tensor, list[Dim]]:
        return transposed_conv(
            source,
            in_dim=self.in_dim,
            out_dim=self.out_dim,
            in_spatial_dims=in_spatial_dims,
            out_spatial_dims=out_spatial_dims,
            filter=self.filter,
            filter_size=self.filter_size,
            padding=self.padding,
            strides=self.strides,
            remove_padding=self.remove_padding,
            output_padding=self.output_padding,
            bias=self.bias if self.with_bias else None,
        )


@known_as("returnn.frontend.conv")
class TransposedConv1d(OneDimensional, _TransposedConv):  # type: ignore[misc]
    pass


@known_as("returnn.frontend.conv")
class TransposedConv2d(_TransposedConv):
    nd = 2


@known_as("returnn.frontend.conv")
class TransposedConv3d(_TransposedConv):
    nd = 3
