"""The Transformer encoder (Vaswani et al., 2017), with its norms in front of each part."""

from collections.abc import Callable, Mapping
from typing import Any

from returnn_runtime import frontend as rf
from returnn_runtime.modules.attention.positions import sinusoidal_positional_encoding
from returnn_runtime.modules.attention.self_attention import SelfAttention
from returnn_runtime.modules.base import Module
from returnn_runtime.modules.blocks import parts
from returnn_runtime.modules.blocks.feed_forward import FeedForward
from returnn_runtime.modules.blocks.parts import dropped, given, make_norm
from returnn_runtime.modules.containers import Sequential
from returnn_runtime.modules.linear import Embedding, Linear
from returnn_runtime.modules.normalization import LayerNorm
from returnn_runtime.tensor import Dim, Tensor
from returnn_runtime.unspecified import NotSpecified
from returnn_runtime.upstream import known_as

_DEFAULT_DIM = Dim(512, name="encoder")


@known_as("returnn.frontend.encoder.transformer")
class TransformerEncoderLayer(Module):
    def __init__(
        self,
        out_dim: Dim = _DEFAULT_DIM,
        *,
        ff: Any = NotSpecified,
        dropout: float = 0.1,
        num_heads: int = 8,
        self_att: Any = None,
        att_dropout: float = 0.1,
        norm: Any = LayerNorm,
    ) -> None:
        self.out_dim, self.dropout, self.dropout_broadcast = out_dim, dropout, rf.dropout_broadcast_default()
        self.ff = parts.build_own(given(ff, FeedForward), out_dim=out_dim, dropout=dropout)
        self.ff_layer_norm = make_norm(norm, out_dim)
        options = parts.attention_options(out_dim, num_heads, att_dropout)
        self.self_att = parts.build_own(given(self_att, SelfAttention), in_dim=out_dim, **options)
        self.self_att_layer_norm = make_norm(norm, out_dim)

    def __call__(self, x: Tensor, *, spatial_dim: Dim) -> Any:
        x = dropped(self.self_att(self.self_att_layer_norm(x), axis=spatial_dim), self, self.out_dim) + x
        return dropped(self.ff(self.ff_layer_norm(x)), self, self.out_dim) + x


@known_as("returnn.frontend.encoder.transformer")
class TransformerEncoder(Module):
    """Takes labels, or with `input_embedding=None` vectors. `decoder_layer` is an old name of `layer`."""

    def __init__(
        self,
        vocab_dim: Dim,
        model_dim: Dim | int = _DEFAULT_DIM,
        *,
        num_layers: int,
        ff: Any = NotSpecified,
        pos_enc: Any = sinusoidal_positional_encoding,
        dropout: float = 0.1,
        num_heads: int = 8,
        att_dropout: float = 0.1,
        norm: Any = LayerNorm,
        layer: Any = None,
        layer_opts: Mapping[str, Any] | None = None,
        embed_dim: Dim | None = None,
        input_embedding: Any = Embedding,
        input_embedding_scale: float | None = None,
        input_dropout: float | None = None,
        sequential: Callable[..., Any] = Sequential,
        decoder_layer: Any = None,
    ) -> None:
        self.model_dim = self.out_dim = model_dim = parts.as_dim(model_dim, "model_dim")
        self.vocab_dim, self.embed_dim = vocab_dim, embed_dim
        embedded = embed_dim or model_dim
        self.input_embedding = None if input_embedding is None else parts.build(input_embedding, vocab_dim, embedded)
        self.input_embedding_proj = Linear(embed_dim, model_dim, with_bias=False) if embed_dim else None
        self.pos_enc = parts.positional_encoding(pos_enc, feat_dim=embedded, dtype=rf.get_default_float_dtype())
        self.input_embedding_scale = given(input_embedding_scale, model_dim.extent**0.5)
        self.input_dropout = given(input_dropout, dropout)
        self.layers = parts.layer_stack(
            sequential,
            num_layers,
            layer or decoder_layer or TransformerEncoderLayer,
            layer_opts,
            out_dim=model_dim,
            ff=ff,
            dropout=dropout,
            num_heads=num_heads,
            att_dropout=att_dropout,
            norm=norm,
        )
        self.final_layer_norm = make_norm(norm, model_dim)

    def __call__(self, source: Tensor, *, spatial_dim: Dim, collected_outputs: dict[str, Tensor] | None = None) -> Any:
        x = source if self.input_embedding is None else self.input_embedding(source) * self.input_embedding_scale
        if self.pos_enc is not None:
            x = x + self.pos_enc(spatial_dim=spatial_dim)
        x = rf.dropout(x, self.input_dropout)
        if self.input_embedding_proj is not None:
            x = self.input_embedding_proj(x)
        for name, layer in self.layers.items():
            x = layer(x, spatial_dim=spatial_dim)
            if collected_outputs is not None:
                collected_outputs[name] = x
        return self.final_layer_norm(x)
