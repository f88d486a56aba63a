"""RETURNN's `returnn.frontend.encoder.transformer`."""

from returnn_runtime.modules.blocks.transformer_encoder import TransformerEncoder, TransformerEncoderLayer

__all__ = ["TransformerEncoder", "TransformerEncoderLayer"]
