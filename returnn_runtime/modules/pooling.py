"""The maximum or the mean of each window."""

import math
from collections.abc import Sequence
from typing import Any

from returnn_runtime.config import behavior
from returnn_runtime.frontend.arguments import as_dims
from returnn_runtime.lazy import F
from returnn_runtime.modules import windows
from returnn_runtime.modules.layout import Folded
from returnn_runtime.modules.windows import PerAxis, per_axis
from returnn_runtime.tensor import Dim, Tensor
from returnn_runtime.upstream import known_as

_NEUTRAL = {"max": -math.inf, "avg": 0.0}


@known_as("returnn.frontend.conv")
def pool(
    source: Tensor,
    *,
    nd: int | None = None,
    mode: str,
    pool_size: int | Sequence[int],
    padding: Any = "valid",
    dilation_rate: PerAxis = 1,
    strides: PerAxis = None,
    in_spatial_dims: Dim | Sequence[Dim],
    out_spatial_dims: Dim | Sequence[Dim] | None = None,
    use_mask: bool | None = None,
) -> tuple[Tensor, list[Dim]]:
    """The strides default to `pool_size`. The spatial dims come last in the result."""
    dims = as_dims(in_spatial_dims)
    count = nd or len(dims)
    sizes, steps, rates = (per_axis(value, count, 1) for value in (pool_size, strides or pool_size, dilation_rate))
    if mode not in _NEUTRAL or (mode == "avg" and max(rates) > 1):
        raise ValueError(f'mode must be "max", or "avg" without a dilation_rate, but is {mode!r}.')
    found = windows.make_conv_out_spatial_dims(
        dims, filter_size=sizes, padding=padding, strides=steps, dilation_rate=rates
    )
    found = windows.as_announced([out_spatial_dims] if isinstance(out_spatial_dims, Dim) else out_spatial_dims, found)
    if is_masked := windows.masks_input(use_mask, dims, "pool"):
        source = source.copy_masked(_NEUTRAL[mode], dims=dims)

    folded = Folded(source, dims)
    function, raw = getattr(F, f"{mode}_pool{count}d"), folded.raw.unsqueeze(0)
    options = {"dilation": rates} if mode == "max" else {"count_include_pad": False}
    follows_batch = max(steps) == 1 or not behavior.is_on("consistent_same_padding")
    totals = windows.total_paddings(padding, raw.shape[2:], sizes, steps, rates, follows_batch=follows_batch)
    totals = [total * (total > 0) for total in totals]  # a window may be shorter than its stride
    if windows.are_even(totals):
        pooled = function(raw, sizes, steps, [total // 2 for total in totals], **options)
    else:
        pooled = function(windows.padded(raw, totals, _NEUTRAL[mode]), sizes, steps, **options)
        if mode == "avg" and follows_batch:  # only there does RETURNN leave uneven padding out of the mean
            pooled = pooled / function(windows.padded(raw.new_ones(1, 1, *raw.shape[2:]), totals), sizes, steps)
    out = source.holding_as(folded.unfold(pooled.squeeze(0)), (*folded.others, *found))
    return out.copy_masked(0, dims=found) if is_masked and mode == "max" else out, found


@known_as("returnn.frontend.conv")
def pool1d(
    source: Tensor, *, in_spatial_dim: Dim, out_spatial_dim: Dim | None = None, **options: Any
) -> tuple[Tensor, Dim]:
    out, [frames] = pool(source, in_spatial_dims=in_spatial_dim, out_spatial_dims=out_spatial_dim, **options)
    return out, frames


@known_as("returnn.frontend.conv")
def pool2d(source: Tensor, **options: Any) -> tuple[Tensor, list[Dim]]:
    return pool(source, nd=2, **options)


@known_as("returnn.frontend.conv")
def pool3d(source: Tensor, **options: Any) -> tuple[Tensor, list[Dim]]:
    return pool(source, nd=3, **options)


@known_as("returnn.frontend.conv")
def max_pool(source: Tensor, **options: Any) -> tuple[Tensor, list[Dim]]:
    return pool(source, mode="max", **options)


@known_as("returnn.frontend.conv")
def max_pool1d(source: Tensor, **options: Any) -> tuple[Tensor, Dim]:
    return pool1d(source, mode="max", **options)
