"""RETURNN's `returnn.frontend.encoder.conformer`."""

from returnn_runtime.modules.blocks.conformer import ConformerEncoder
from returnn_runtime.modules.blocks.conformer_layer import (
    ConformerConvBlock,
    ConformerEncoderLayer,
    conv_norm_use_mask_default,
)
from returnn_runtime.modules.blocks.feed_forward import ConformerPositionwiseFeedForward, FeedForward, make_ff
from returnn_runtime.modules.blocks.interfaces import ISeqDownsamplingEncoder
from returnn_runtime.modules.blocks.parts import make_norm
from returnn_runtime.modules.blocks.subsampling import ConformerConvSubsample

__all__ = [
    "ConformerConvBlock",
    "ConformerConvSubsample",
    "ConformerEncoder",
    "ConformerEncoderLayer",
    "ConformerPositionwiseFeedForward",
    "FeedForward",
    "ISeqDownsamplingEncoder",
    "conv_norm_use_mask_default",
    "make_ff",
    "make_norm",
]
