"""The three kinds of encoder."""

from returnn_runtime.modules.base import Module
from returnn_runtime.tensor import Dim
from returnn_runtime.upstream import known_as


@known_as("returnn.frontend.encoder.base")
class IEncoder(Module):
    """`encoder(source)` gives a tensor with `out_dim`."""

    out_dim: Dim


@known_as("returnn.frontend.encoder.base")
class ISeqFramewiseEncoder(Module):
    """`encoder(source, spatial_dim=...)` gives a tensor with `out_dim` and as many frames."""

    out_dim: Dim


@known_as("returnn.frontend.encoder.base")
class ISeqDownsamplingEncoder(Module):
    """`encoder(source, in_spatial_dim=...)` gives a tensor with `out_dim`, and its spatial dim."""

    out_dim: Dim
    downsample_factor: float
