"""One layer of an E-Branchformer (Kim et al., 2022), for `ConformerEncoder`'s `encoder_layer`."""

from typing import Any

from returnn_runtime import frontend as rf
from returnn_runtime.modules.attention.relative import RelPosSelfAttention
from returnn_runtime.modules.base import Module
from returnn_runtime.modules.blocks.conformer_layer import DEFAULT_DIM
from returnn_runtime.modules.blocks.feed_forward import make_ff
from returnn_runtime.modules.blocks.parts import as_dim, attention_options, build_own, dropped, given, make_norm
from returnn_runtime.modules.convolution import Conv1d
from returnn_runtime.modules.linear import Linear
from returnn_runtime.modules.normalization import LayerNorm
from returnn_runtime.tensor import Dim, Tensor
from returnn_runtime.unspecified import NotSpecified
from returnn_runtime.upstream import known_as


@known_as("returnn.frontend.encoder.e_branchformer")
class FeedForwardConvGated(Module):
    """The local branch: one half of a wide layer is convolved, and gates the other."""

    def __init__(
        self,
        out_dim: Dim,
        *,
        ff_dim: Any = NotSpecified,
        kernel_size: int = 31,
        dropout: float = 0.1,
        activation: Any = rf.gelu,
        gate_activation: Any = rf.identity,
        with_bias: bool = True,
        norm: Any = LayerNorm,
    ) -> None:
        self.out_dim, self.dropout, self.dropout_broadcast = out_dim, dropout, rf.dropout_broadcast_default()
        self.ff_dim = wide = as_dim(given(ff_dim, out_dim * 3), "ff_dim")
        self.activation = build_own(given(activation, rf.gelu))
        self.gate_activation = build_own(given(gate_activation, rf.identity))
        self.linear_ff = Linear(out_dim, 2 * wide, with_bias=with_bias)
        self.norm = make_norm(norm, wide)
        self.conv = Conv1d(wide, wide, kernel_size, groups=wide.dimension, padding="same", with_bias=with_bias)
        self.linear_out = Linear(wide, out_dim, with_bias=with_bias)

    def __call__(self, x: Tensor, *, spatial_dim: Dim) -> Tensor:
        gate, x = rf.split(self.activation(self.linear_ff(x)), axis=self.linear_ff.out_dim, out_dims=[self.ff_dim] * 2)
        gate, _ = self.conv(self.norm(gate), in_spatial_dim=spatial_dim)
        return self.linear_out(dropped(self.gate_activation(gate) * x, self, self.ff_dim))


@known_as("returnn.frontend.encoder.e_branchformer")
class Merge(Module):
    def __init__(self, *, in_dim1: Dim, in_dim2: Dim, out_dim: Dim, merge_conv_kernel: int = 3) -> None:
        self.in_dim1, self.in_dim2, self.out_dim = in_dim1, in_dim2, out_dim
        self.concat_in_dim = both = in_dim1 + in_dim2
        self.depthwise_conv_fusion = Conv1d(both, both, merge_conv_kernel, groups=both.dimension, padding="same")
        self.merge_proj = Linear(both, out_dim)

    def __call__(self, x1: Tensor, x2: Tensor, *, spatial_dim: Dim) -> Tensor:
        x, _ = rf.concat((x1, self.in_dim1), (x2, self.in_dim2), out_dim=self.concat_in_dim)
        return self.merge_proj(x + self.depthwise_conv_fusion(x, in_spatial_dim=spatial_dim)[0])


@known_as("returnn.frontend.encoder.e_branchformer")
class EBranchformerLayer(Module):
    def __init__(
        self,
        out_dim: Dim = DEFAULT_DIM,
        *,
        ff: Any = NotSpecified,
        ff_dim: Any = NotSpecified,
        ff_activation: Any = NotSpecified,
        dropout: float = 0.1,
        num_heads: int = 4,
        self_att: Any = NotSpecified,
        att_dropout: float = 0.1,
        cgmlp: Any = NotSpecified,
        cgmlp_ff_dim: Any = NotSpecified,
        cgmlp_conv_kernel: int = 31,
        merge_conv_kernel: int = 3,
        norm: Any = LayerNorm,
    ) -> None:
        self.out_dim, self.dropout, self.dropout_broadcast = out_dim, dropout, rf.dropout_broadcast_default()
        self.ffn1 = make_ff(ff=ff, out_dim=out_dim, ff_dim=ff_dim, dropout=dropout, ff_activation=ff_activation)
        self.ffn1_layer_norm = make_norm(norm, out_dim)
        self.ffn2 = make_ff(ff=ff, out_dim=out_dim, ff_dim=ff_dim, dropout=dropout, ff_activation=ff_activation)
        self.ffn2_layer_norm = make_norm(norm, out_dim)
        options = attention_options(out_dim, num_heads, att_dropout)
        self.self_att = build_own(given(self_att, RelPosSelfAttention), in_dim=out_dim, **options)
        self.self_att_layer_norm = make_norm(norm, out_dim)
        cgmlp = given(cgmlp, FeedForwardConvGated)
        self.cgmlp = build_own(cgmlp, out_dim, ff_dim=cgmlp_ff_dim, kernel_size=cgmlp_conv_kernel, dropout=dropout)
        self.cgmlp_layer_norm = make_norm(norm, out_dim)
        self.merge = Merge(in_dim1=out_dim, in_dim2=out_dim, out_dim=out_dim, merge_conv_kernel=merge_conv_kernel)
        self.final_layer_norm = make_norm(norm, out_dim)

    def __call__(self, inp: Tensor, *, spatial_dim: Dim) -> Any:
        dim = self.out_dim
        x = 0.5 * dropped(self.ffn1(self.ffn1_layer_norm(inp)), self, dim) + inp
        far = dropped(self.self_att(self.self_att_layer_norm(x), axis=spatial_dim), self, dim)
        near = dropped(self.cgmlp(self.cgmlp_layer_norm(x), spatial_dim=spatial_dim), self, dim)
        x = dropped(self.merge(far, near, spatial_dim=spatial_dim), self, dim) + x
        x = 0.5 * dropped(self.ffn2(self.ffn2_layer_norm(x)), self, dim) + x
        return self.final_layer_norm(x)
