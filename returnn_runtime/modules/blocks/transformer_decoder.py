"""The Transformer decoder, over whole sequences or step by step. Without an `encoder_dim` it is a language model."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from returnn_runtime import frontend as rf
from returnn_runtime.config import behavior
from returnn_runtime.frontend import State
from returnn_runtime.modules.attention.causal import CausalSelfAttention
from returnn_runtime.modules.attention.cross import CrossAttention
from returnn_runtime.modules.attention.positions import sinusoidal_positional_encoding
from returnn_runtime.modules.base import Module
from returnn_runtime.modules.blocks import parts
from returnn_runtime.modules.blocks.feed_forward import FeedForward
from returnn_runtime.modules.blocks.parts import dropped, given, make_norm
from returnn_runtime.modules.containers import Sequential
from returnn_runtime.modules.linear import Embedding, Linear
from returnn_runtime.modules.normalization import LayerNorm
from returnn_runtime.tensor import Dim, Tensor, single_step_dim
from returnn_runtime.unspecified import NotSpecified
from returnn_runtime.upstream import known_as

_DEFAULT_DIM = Dim(512, name="decoder")


@known_as("returnn.frontend.decoder.transformer")
class TransformerDecoderLayer(Module):
    def __init__(
        self,
        encoder_dim: Dim | None,
        out_dim: Dim = _DEFAULT_DIM,
        *,
        ff: Any = NotSpecified,
        ff_dim: Any = NotSpecified,
        ff_activation: Any = NotSpecified,
        dropout: float = 0.1,
        num_heads: int = 8,
        self_att: Any = None,
        self_att_opts: Mapping[str, Any] | None = None,
        att_dropout: float = 0.1,
        cross_att: Any = None,
        norm: Any = LayerNorm,
    ) -> None:
        self.encoder_dim, self.out_dim = encoder_dim, out_dim
        self.dropout, self.dropout_broadcast = dropout, rf.dropout_broadcast_default()
        ff = given(ff, FeedForward)
        self.ff = parts.build_own(ff, out_dim=out_dim, ff_dim=ff_dim, dropout=dropout, activation=ff_activation)
        self.ff_layer_norm = make_norm(norm, out_dim)
        options = parts.attention_options(out_dim, num_heads, att_dropout)
        own_options = {"in_dim": out_dim, **options, **(self_att_opts or {})}
        self.self_att = parts.build_own(given(self_att, CausalSelfAttention), **own_options)
        self.self_att_layer_norm = make_norm(norm, out_dim)
        self.cross_att: Any = None
        self.cross_att_layer_norm: Any = None
        if encoder_dim is not None:
            cross_att = given(cross_att, CrossAttention)
            self.cross_att = parts.build_own(cross_att, encoder_dim=encoder_dim, query_in_dim=out_dim, **options)
            self.cross_att_layer_norm = make_norm(norm, out_dim)

    def default_initial_state(self, *, batch_dims: Sequence[Dim], capacity: int | None = None) -> State:
        return State(self_att=self.self_att.default_initial_state(batch_dims=batch_dims))

    def transform_encoder(self, encoder: Tensor, *, axis: Dim) -> State:
        if self.cross_att is None:
            raise ValueError("This decoder was made with encoder_dim=None, and so attends to no encoder.")
        return State(cross_att=self.cross_att.transform_encoder(encoder, axis=axis))

    def __call__(
        self, x: Tensor, *, spatial_dim: Dim, state: State, encoder: State | None = None
    ) -> tuple[Tensor, State]:
        attended, history = self.self_att(self.self_att_layer_norm(x), axis=spatial_dim, state=state.self_att)
        x = dropped(attended, self, self.out_dim) + x
        if self.cross_att is not None:
            if encoder is None:
                raise ValueError("This decoder needs encoder=decoder.transform_encoder(...).")
            x = dropped(self.cross_att(self.cross_att_layer_norm(x), encoder.cross_att), self, self.out_dim) + x
        return dropped(self.ff(self.ff_layer_norm(x)), self, self.out_dim) + x, State(self_att=history)


@known_as("returnn.frontend.decoder.transformer")
class TransformerDecoder(Module):
    """`decoder_layer` and `decoder_layer_opts` are old names of `layer` and `layer_opts`."""

    def __init__(
        self,
        encoder_dim: Dim | None,
        vocab_dim: Dim,
        model_dim: Dim | int = _DEFAULT_DIM,
        *,
        num_layers: int,
        ff: Any = NotSpecified,
        ff_dim: Any = NotSpecified,
        ff_activation: Any = NotSpecified,
        pos_enc: Any = sinusoidal_positional_encoding,
        dropout: float = 0.1,
        num_heads: int = 8,
        att_dropout: float = 0.1,
        norm: Any = LayerNorm,
        layer: Any = None,
        layer_opts: Mapping[str, Any] | None = None,
        embed_dim: Dim | None = None,
        share_embedding: bool | None = None,
        input_embedding: bool = True,
        input_embedding_scale: float | None = None,
        input_dropout: float | None = None,
        logits_with_bias: bool = False,
        sequential: Callable[..., Any] = Sequential,
        decoder_layer: Any = None,
        decoder_layer_opts: Mapping[str, Any] | None = None,
    ) -> None:
        self.model_dim = model_dim = parts.as_dim(model_dim, "model_dim")
        self.encoder_dim, self.vocab_dim, self.embed_dim = encoder_dim, vocab_dim, embed_dim
        embedded = embed_dim or model_dim
        self.input_embedding: Any = Embedding(vocab_dim, embedded) if input_embedding else None
        self.input_embedding_proj = Linear(embed_dim, model_dim, with_bias=False) if embed_dim else None
        self.pos_enc = parts.positional_encoding(pos_enc, feat_dim=embedded)

        is_modern = behavior.is_on("transformer_decoder_defaults")
        is_scaled = is_modern if input_embedding else bool(pos_enc)
        self.input_embedding_scale = given(input_embedding_scale, model_dim.extent**0.5 if is_scaled else 1.0)
        self.input_dropout = given(input_dropout, dropout if is_modern else 0.0)
        self.layers = parts.layer_stack(
            sequential,
            num_layers,
            layer or decoder_layer or TransformerDecoderLayer,
            layer_opts or decoder_layer_opts,
            encoder_dim=encoder_dim,
            out_dim=model_dim,
            ff=ff,
            ff_dim=ff_dim,
            ff_activation=ff_activation,
            dropout=dropout,
            num_heads=num_heads,
            att_dropout=att_dropout,
            norm=norm,
        )
        self.final_layer_norm = make_norm(norm, model_dim)
        self.logits = Linear(model_dim, vocab_dim, with_bias=logits_with_bias)

        can_share = input_embedding and embedded == model_dim
        if given(share_embedding, is_modern and can_share):
            if not can_share or logits_with_bias:
                raise ValueError(
                    "Sharing needs an input embedding of model_dim, and logits without bias. Set share_embedding=False."
                )
            self.logits.weight = self.get_deep("input_embedding.weight")

    def default_initial_state(self, *, batch_dims: Sequence[Dim], capacity: int | None = None) -> State:
        """The history grows as needed, so `capacity` has no effect."""
        states = {name: layer.default_initial_state(batch_dims=batch_dims) for name, layer in self.layers.items()}
        return State(states | {"pos": rf.zeros((), dtype="int32")})

    def transform_encoder(self, encoder: Tensor, *, axis: Dim) -> State:
        """The keys and values of every layer, which all steps share."""
        return State({name: layer.transform_encoder(encoder, axis=axis) for name, layer in self.layers.items()})

    def __call__(
        self,
        source: Tensor,
        *,
        spatial_dim: Dim,
        state: State,
        encoder: State | None = None,
        collected_outputs: dict[str, Tensor] | None = None,
        output_only_last_frame: bool = False,
    ) -> tuple[Tensor, State]:
        """The logits and the next state. For one step, `spatial_dim` is `single_step_dim`."""
        x = source if self.input_embedding is None else self.input_embedding(source)
        if self.input_embedding_scale != 1:
            x = x * self.input_embedding_scale
        if self.pos_enc is not None:
            x = x + self.pos_enc(spatial_dim=spatial_dim, offset=state.pos)
        x = rf.dropout(x, self.input_dropout)
        if self.input_embedding_proj is not None:
            x = self.input_embedding_proj(x)

        is_step = spatial_dim == single_step_dim
        after = State(pos=state.pos + (1 if is_step else spatial_dim.get_size_tensor(device=source.device)))
        for name, layer in self.layers.items():
            attended = encoder[name] if encoder else None
            x, after[name] = layer(x, spatial_dim=spatial_dim, state=state[name], encoder=attended)
            if collected_outputs is not None:
                collected_outputs[name] = x
        if output_only_last_frame and not is_step:
            x = rf.gather(x, axis=spatial_dim, indices=rf.last_frame_position_of_dim(spatial_dim))
        return self.logits(self.final_layer_norm(x)), after
