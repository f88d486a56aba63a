"""The Conformer encoder, as one module and as a frontend and a stack of layers."""

from collections.abc import Callable, Mapping
from typing import Any

from returnn_runtime import frontend as rf
from returnn_runtime.modules.blocks.conformer_layer import DEFAULT_DIM, ConformerEncoderLayer
from returnn_runtime.modules.blocks.interfaces import ISeqDownsamplingEncoder, ISeqFramewiseEncoder
from returnn_runtime.modules.blocks.parts import as_dim, build, given, layer_stack, positional_encoding
from returnn_runtime.modules.containers import Sequential
from returnn_runtime.modules.linear import Linear
from returnn_runtime.tensor import Dim, Tensor
from returnn_runtime.unspecified import NotSpecified
from returnn_runtime.upstream import known_as


@known_as("returnn.frontend.encoder.conformer")
class ConformerEncoder(ISeqDownsamplingEncoder):
    def __init__(
        self,
        in_dim: Dim,
        out_dim: Dim | int = DEFAULT_DIM,
        *,
        num_layers: int,
        input_layer: Any,
        input_embedding_scale: float | None = None,
        pos_enc: Any = None,
        input_dropout: float = 0.1,
        ff_dim: Any = NotSpecified,
        ff_activation: Any = NotSpecified,
        dropout: float = 0.1,
        conv_kernel_size: Any = NotSpecified,
        conv_norm: Any = NotSpecified,
        num_heads: int = 4,
        att_dropout: float = 0.1,
        encoder_layer: Any = None,
        encoder_layer_opts: Mapping[str, Any] | None = None,
        sequential: Callable[..., Any] = Sequential,
    ) -> None:
        self.in_dim, self.out_dim = in_dim, as_dim(out_dim, "out_dim")
        self.dropout, self.dropout_broadcast = dropout, rf.dropout_broadcast_default()
        self.input_layer = None if input_layer is None else build(input_layer, in_dim)
        features = self.input_layer.out_dim if self.input_layer else in_dim
        self.input_projection = None if features == self.out_dim else Linear(features, self.out_dim, with_bias=False)
        usual_scale = 1.0 if pos_enc is None else self.out_dim.extent**0.5
        self.input_embedding_scale, self.input_dropout = given(input_embedding_scale, usual_scale), input_dropout
        self.pos_enc = positional_encoding(pos_enc, feat_dim=self.out_dim)
        self.layers = layer_stack(
            sequential,
            num_layers,
            encoder_layer or ConformerEncoderLayer,
            encoder_layer_opts,
            out_dim=self.out_dim,
            ff_dim=ff_dim,
            ff_activation=ff_activation,
            dropout=dropout,
            conv_kernel_size=conv_kernel_size,
            conv_norm=conv_norm,
            num_heads=num_heads,
            att_dropout=att_dropout,
        )

    def __call__(
        self, source: Tensor, *, in_spatial_dim: Dim, collected_outputs: dict[str, Tensor] | None = None
    ) -> tuple[Tensor, Dim]:
        """A source that has been through the input layer, or the projection too, goes on from there."""
        x, frames = source, in_spatial_dim
        if self.input_layer and self.input_layer.in_dim in x.dims:
            x, frames = self.input_layer(x, in_spatial_dim=frames)
        if self.input_projection and self.input_projection.in_dim in x.dims:
            x = self.input_projection(x)
        if self.out_dim not in x.dims:
            raise ValueError(f"{self!r} expects the dim {self.in_dim}, but got {source}.")
        if self.input_embedding_scale != 1:
            x = x * self.input_embedding_scale
        if self.pos_enc is not None:
            x = x + self.pos_enc(spatial_dim=frames)
        x = rf.dropout(x, self.input_dropout, axis=self.dropout_broadcast and self.out_dim)
        return self.layers(x, spatial_dim=frames, collected_outputs=collected_outputs), frames


@known_as("returnn.frontend.encoder.conformer_v2")
class ConformerFrontend(ISeqDownsamplingEncoder):
    """What `ConformerEncoder` does before its layers."""

    def __init__(
        self,
        in_dim: Dim,
        out_dim: Dim = DEFAULT_DIM,
        *,
        input_layer: Any,
        input_embedding_scale: float = 1.0,
        input_dropout: float = 0.1,
    ) -> None:
        self.in_dim, self.out_dim, self.dropout_broadcast = in_dim, out_dim, rf.dropout_broadcast_default()
        self.input_layer = None if input_layer is None else build(input_layer, in_dim)
        self.input_projection = Linear(self.input_layer.out_dim, out_dim, with_bias=False) if self.input_layer else None
        self.input_embedding_scale, self.input_dropout = input_embedding_scale, input_dropout

    def __call__(self, source: Tensor, *, in_spatial_dim: Dim) -> tuple[Tensor, Dim]:
        x, frames = source, in_spatial_dim
        if self.input_layer:
            x, frames = self.input_layer(x, in_spatial_dim=frames)
        if self.input_projection:
            x = self.input_projection(x)
        if self.input_embedding_scale != 1:
            x = x * self.input_embedding_scale
        return rf.dropout(x, self.input_dropout, axis=self.dropout_broadcast and self.out_dim), frames


@known_as("returnn.frontend.encoder.conformer_v2")
class ConformerEncoderV2(ISeqFramewiseEncoder):
    """The layers of `ConformerEncoder`, with its options for them."""

    def __init__(
        self,
        out_dim: Dim = DEFAULT_DIM,
        *,
        num_layers: int,
        dropout: float = 0.1,
        num_heads: int = 4,
        att_dropout: float = 0.1,
        encoder_layer: Any = None,
        encoder_layer_opts: Mapping[str, Any] | None = None,
        sequential: Callable[..., Any] = Sequential,
        **layer_options: Any,
    ) -> None:
        self.out_dim, self.dropout, self.dropout_broadcast = out_dim, dropout, rf.dropout_broadcast_default()
        layer_options |= {"out_dim": out_dim, "dropout": dropout, "num_heads": num_heads, "att_dropout": att_dropout}
        layer = encoder_layer or ConformerEncoderLayer
        self.layers = layer_stack(sequential, num_layers, layer, encoder_layer_opts, **layer_options)

    def __call__(self, x: Tensor, *, spatial_dim: Dim, collected_outputs: dict[str, Tensor] | None = None) -> Any:
        return self.layers(x, spatial_dim=spatial_dim, collected_outputs=collected_outputs)
