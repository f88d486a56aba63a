"""One layer of a Conformer (Gulati et al., 2020)."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from returnn_runtime import frontend as rf
from returnn_runtime.config import behavior
from returnn_runtime.modules.attention.relative import RelPosSelfAttention
from returnn_runtime.modules.base import Module
from returnn_runtime.modules.batch_norm import BatchNorm
from returnn_runtime.modules.blocks.feed_forward import make_ff
from returnn_runtime.modules.blocks.parts import attention_options, build, dropped, given, make_norm
from returnn_runtime.modules.convolution import Conv1d
from returnn_runtime.modules.linear import Linear
from returnn_runtime.modules.normalization import LayerNorm
from returnn_runtime.tensor import Dim, Tensor
from returnn_runtime.unspecified import NotSpecified
from returnn_runtime.upstream import known_as

DEFAULT_DIM = Dim(512, name="conformer")


def conv_norm_use_mask_default() -> bool | None:
    """None leaves it to `BatchNorm`."""
    chosen = behavior.config_switch("rf_conformer_conv_norm_use_mask")
    return None if chosen is None and behavior.is_on("conformer_conv_norm_use_mask") else bool(chosen)


@known_as("returnn.frontend.encoder.conformer")
class ConformerConvBlock(Module):
    def __init__(self, out_dim: Dim, *, kernel_size: int, norm: Callable[..., Tensor]) -> None:
        self.out_dim = out_dim
        self.positionwise_conv1 = Linear(out_dim, 2 * out_dim)
        self.depthwise_conv = Conv1d(out_dim, out_dim, kernel_size, groups=out_dim.dimension, padding="same")
        self.positionwise_conv2 = Linear(out_dim, out_dim)
        self.norm = norm
        self._norm_wants_spatial_dim = "spatial_dim" in inspect.signature(norm).parameters

    def __call__(self, inp: Tensor, *, spatial_dim: Dim) -> Tensor:
        x, _ = rf.gating(self.positionwise_conv1(inp))
        x, _ = self.depthwise_conv(x, in_spatial_dim=spatial_dim)
        x = self.norm(x, spatial_dim=spatial_dim) if self._norm_wants_spatial_dim else self.norm(x)
        return self.positionwise_conv2(rf.swish(x))


@known_as("returnn.frontend.encoder.conformer")
class ConformerEncoderLayer(Module):
    def __init__(
        self,
        out_dim: Dim = DEFAULT_DIM,
        *,
        ff: Any = NotSpecified,
        ff_dim: Any = NotSpecified,
        ff_activation: Any = NotSpecified,
        dropout: float = 0.1,
        conv_kernel_size: int = 32,
        conv_norm: Any = NotSpecified,
        conv_norm_opts: Mapping[str, Any] | None = None,
        num_heads: int = 4,
        self_att: Any = None,
        self_att_opts: Mapping[str, Any] | None = None,
        att_dropout: float = 0.1,
        norm: Any = LayerNorm,
    ) -> None:
        self.out_dim, self.dropout, self.dropout_broadcast = out_dim, dropout, rf.dropout_broadcast_default()
        self.ffn1 = make_ff(ff=ff, out_dim=out_dim, ff_dim=ff_dim, dropout=dropout, ff_activation=ff_activation)
        self.ffn1_layer_norm = make_norm(norm, out_dim)
        self.ffn2 = make_ff(ff=ff, out_dim=out_dim, ff_dim=ff_dim, dropout=dropout, ff_activation=ff_activation)
        self.ffn2_layer_norm = make_norm(norm, out_dim)

        if (conv_norm := given(conv_norm, BatchNorm)) is BatchNorm:
            conv_norm_opts = {"use_mask": conv_norm_use_mask_default(), **(conv_norm_opts or {})}
        conv_norm = build(conv_norm, out_dim, **conv_norm_opts or {})
        self.conv_block = ConformerConvBlock(out_dim, kernel_size=conv_kernel_size, norm=conv_norm)
        self.conv_layer_norm = make_norm(norm, out_dim)

        options = {"in_dim": out_dim, **attention_options(out_dim, num_heads, att_dropout), **(self_att_opts or {})}
        self.self_att = build(given(self_att, RelPosSelfAttention), **options)
        self.self_att_layer_norm = make_norm(norm, out_dim)
        self.final_layer_norm = make_norm(norm, out_dim)

    def __call__(self, inp: Tensor, *, spatial_dim: Dim) -> Any:
        dim = self.out_dim
        x = 0.5 * dropped(self.ffn1(self.ffn1_layer_norm(inp)), self, dim) + inp
        x = dropped(self.self_att(self.self_att_layer_norm(x), axis=spatial_dim), self, dim) + x
        x = dropped(self.conv_block(self.conv_layer_norm(x), spatial_dim=spatial_dim), self, dim) + x
        x = 0.5 * dropped(self.ffn2(self.ffn2_layer_norm(x)), self, dim) + x
        return self.final_layer_norm(x)
