"""RETURNN's `returnn.frontend.encoder.conformer_v2`."""

from returnn_runtime.modules.blocks.conformer import ConformerEncoderV2, ConformerFrontend
from returnn_runtime.modules.blocks.conformer_layer import ConformerEncoderLayer
from returnn_runtime.modules.blocks.subsampling import ConformerConvSubsample

__all__ = ["ConformerConvSubsample", "ConformerEncoderLayer", "ConformerEncoderV2", "ConformerFrontend"]
