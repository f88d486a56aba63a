"""Two linear layers around an activation."""

import math
from typing import Any

from returnn_runtime import frontend as rf
from returnn_runtime.modules.base import Module
from returnn_runtime.modules.blocks.parts import as_dim, build, build_own, dropped, given
from returnn_runtime.modules.linear import Linear
from returnn_runtime.tensor import Dim, Tensor
from returnn_runtime.unspecified import NotSpecified
from returnn_runtime.upstream import known_as


@known_as("returnn.frontend.decoder.transformer")
class FeedForward(Module):
    def __init__(
        self,
        out_dim: Dim,
        *,
        ff_dim: Any = NotSpecified,
        dropout: float = 0.1,
        activation: Any = rf.relu,
        with_bias: bool = True,
    ) -> None:
        ff_dim = as_dim(given(ff_dim, out_dim * 4), "ff_dim")
        self.out_dim, self.dropout, self.dropout_broadcast = out_dim, dropout, rf.dropout_broadcast_default()
        self.activation = build(given(activation, rf.relu))
        self.linear_ff = Linear(out_dim, ff_dim, with_bias=with_bias)
        self.linear_out = Linear(ff_dim, out_dim, with_bias=with_bias)

    def __call__(self, inp: Tensor) -> Tensor:
        return self.linear_out(dropped(self.activation(self.linear_ff(inp)), self, self.linear_ff.out_dim))


@known_as("returnn.frontend.decoder.transformer")
class FeedForwardGated(Module):
    """SwiGLU by default. Its default width is Llama's: 8/3 of `out_dim`, rounded up to a multiple of 256."""

    def __init__(
        self,
        out_dim: Dim,
        *,
        ff_dim: Any = NotSpecified,
        dropout: float = 0.1,
        activation: Any = rf.swish,
        gate_activation: Any = rf.identity,
        with_bias: bool = False,
    ) -> None:
        ff_dim = as_dim(given(ff_dim, 256 * math.ceil(out_dim.extent * 8 // 3 / 256)), "ff_dim")
        self.out_dim, self.dropout, self.dropout_broadcast = out_dim, dropout, rf.dropout_broadcast_default()
        self.activation = build(given(activation, rf.swish))
        self.gate_activation = build(given(gate_activation, rf.identity))
        self.linear_ff = Linear(out_dim, 2 * ff_dim, with_bias=with_bias)
        self.linear_out = Linear(ff_dim, out_dim, with_bias=with_bias)

    def __call__(self, inp: Tensor) -> Tensor:
        ff_dim = self.linear_out.in_dim
        x, gate = rf.split(self.linear_ff(inp), axis=self.linear_ff.out_dim, out_dims=[ff_dim, ff_dim])
        return self.linear_out(dropped(self.activation(x) * self.gate_activation(gate), self, ff_dim))


@known_as("returnn.frontend.encoder.conformer")
class ConformerPositionwiseFeedForward(FeedForward):
    def __init__(
        self,
        out_dim: Dim,
        *,
        ff_dim: Any = NotSpecified,
        dropout: float = 0.1,
        activation: Any = rf.swish,
        **kwargs: Any,
    ) -> None:
        super().__init__(out_dim, ff_dim=ff_dim, dropout=dropout, activation=given(activation, rf.swish), **kwargs)


def make_ff(*, out_dim: Dim, ff: Any, ff_dim: Any, ff_activation: Any, dropout: float) -> Any:
    """A Conformer layer's feed-forward part."""
    ff = given(ff, ConformerPositionwiseFeedForward)
    return build_own(ff, out_dim=out_dim, ff_dim=ff_dim, dropout=dropout, activation=ff_activation)
