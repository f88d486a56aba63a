"""RETURNN's `returnn.frontend.decoder.transformer`."""

from returnn_runtime.modules.attention.cross import CrossAttention
from returnn_runtime.modules.blocks.feed_forward import FeedForward, FeedForwardGated
from returnn_runtime.modules.blocks.parts import make_norm
from returnn_runtime.modules.blocks.transformer_decoder import TransformerDecoder, TransformerDecoderLayer

__all__ = [
    "CrossAttention",
    "FeedForward",
    "FeedForwardGated",
    "TransformerDecoder",
    "TransformerDecoderLayer",
    "make_norm",
]
