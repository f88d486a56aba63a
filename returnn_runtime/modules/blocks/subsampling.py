"""The convolutions in front of a Conformer."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from returnn_runtime import frontend as rf
from returnn_runtime.modules.blocks.interfaces import ISeqDownsamplingEncoder
from returnn_runtime.modules.blocks.parts import as_dim, build
from returnn_runtime.modules.containers import ModuleList
from returnn_runtime.modules.convolution import Conv2d
from returnn_runtime.modules.pooling import pool2d
from returnn_runtime.modules.windows import calc_conv_out_length
from returnn_runtime.tensor import Dim, Tensor
from returnn_runtime.upstream import known_as

_TIME, _FEATURE = 0, 1


@known_as("returnn.frontend.encoder.conformer")
class ConformerConvSubsample(ISeqDownsamplingEncoder):
    """2D convolutions over time and features. The first `len(pool_sizes)` are followed by max-pooling."""

    def __init__(
        self,
        in_dim: Dim,
        *,
        out_dims: Sequence[Dim | int],
        filter_sizes: Sequence[Any],
        strides: Sequence[Any] | None = None,
        pool_sizes: Sequence[Sequence[int]] | None = None,
        activation: Callable[[Tensor], Tensor] = rf.relu,
        padding: str = "same",
    ) -> None:
        strides = [1] * len(out_dims) if strides is None else strides
        if not len(out_dims) == len(filter_sizes) == len(strides) > 0:
            raise ValueError("out_dims, filter_sizes and strides need one entry for each layer, and at least one.")
        self.in_dim, self.pool_sizes, self.activation = in_dim, pool_sizes, build(activation)
        self.conv_layers = ModuleList()
        self._dummy_in_dim = channels = Dim(1, name="channel")
        for out_dim, size, stride in zip(out_dims, filter_sizes, strides, strict=True):
            conv = Conv2d(channels, as_dim(out_dim, "channels"), size, strides=stride, padding=padding)
            self.conv_layers.append(conv)
            channels = conv.out_dim
        self._final_second_spatial_dim = self._reduced(in_dim, _FEATURE)
        self.out_dim = self._final_second_spatial_dim * channels
        self.downsample_factor = math.prod(window["stride"] for window in self._windows(_TIME))

    def __call__(self, source: Tensor, *, in_spatial_dim: Dim) -> tuple[Tensor, Dim]:
        x, dims = rf.expand_dim(source, dim=self._dummy_in_dim), [in_spatial_dim, self.in_dim]
        for conv, pool_size in self._stages():
            x, dims = conv(x, in_spatial_dims=dims)
            x = self.activation(x)
            if pool_size:
                x, dims = pool2d(x, mode="max", pool_size=pool_size, padding="same", in_spatial_dims=dims)
        x, _ = rf.merge_dims(x, dims=[dims[_FEATURE], conv.out_dim], out_dim=self.out_dim)
        return x, dims[_TIME]

    def get_out_spatial_dim(self, in_spatial_dim: Dim) -> Dim:
        return self._reduced(in_spatial_dim, _TIME)

    def _stages(self) -> Iterator[tuple[Any, Sequence[int] | None]]:
        pool_sizes = iter(self.pool_sizes or ())
        return ((conv, next(pool_sizes, None)) for conv in self.conv_layers)

    def _windows(self, axis: int) -> Iterator[dict[str, Any]]:
        for conv, pool_size in self._stages():
            yield {"filter_size": conv.filter_size[axis], "stride": conv.strides[axis], "padding": conv.padding}
            if pool_size:
                yield {"filter_size": pool_size[axis], "stride": pool_size[axis], "padding": "same"}

    def _reduced(self, dim: Dim, axis: int) -> Dim:
        for window in self._windows(axis):
            dim = calc_conv_out_length(dim, **window)
        return dim
