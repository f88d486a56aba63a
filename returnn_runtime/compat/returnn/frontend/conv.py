"""RETURNN's `returnn.frontend.conv`."""

from returnn_runtime.modules.convolution import Conv1d, Conv2d, Conv3d, conv
from returnn_runtime.modules.pooling import max_pool, max_pool1d, pool, pool1d, pool2d, pool3d
from returnn_runtime.modules.transposed import TransposedConv1d, TransposedConv2d, TransposedConv3d, transposed_conv
from returnn_runtime.modules.windows import (
    calc_conv_out_length,
    calc_transposed_conv_out_length,
    make_conv_out_spatial_dims,
    make_transposed_conv_out_spatial_dims,
)

__all__ = [
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "TransposedConv1d",
    "TransposedConv2d",
    "TransposedConv3d",
    "calc_conv_out_length",
    "calc_transposed_conv_out_length",
    "conv",
    "make_conv_out_spatial_dims",
    "make_transposed_conv_out_spatial_dims",
    "max_pool",
    "max_pool1d",
    "pool",
    "pool1d",
    "pool2d",
    "pool3d",
    "transposed_conv",
]
