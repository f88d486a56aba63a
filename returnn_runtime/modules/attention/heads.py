"""What all modules with several heads of attention share."""

from collections.abc import Sequence
from typing import Any

from returnn_runtime.modules.attention.dot import att_dropout_broadcast_default, dot_attention
from returnn_runtime.modules.base import Module
from returnn_runtime.modules.layout import with_last
from returnn_runtime.tensor import Dim, Tensor, wrap
from returnn_runtime.tensor.axes import align


class MultiHead(Module):
    """Subclasses make the projections, `proj` included."""

    proj: Any

    def __init__(
        self,
        proj_dim: Dim | None,
        key_dim_total: Dim,
        value_dim_total: Dim,
        num_heads: int | Dim,
        att_dropout: float,
        att_dropout_broadcast: bool | None,
    ) -> None:
        self.num_heads = num_heads if isinstance(num_heads, Dim) else Dim(num_heads, name="heads")
        for total in key_dim_total, value_dim_total:
            if total.extent % self.num_heads.extent:
                raise ValueError(f"{total} does not divide into {self.num_heads.extent} heads.")
        self.out_dim, self.key_dim_total, self.value_dim_total = (
            proj_dim or value_dim_total,
            key_dim_total,
            value_dim_total,
        )
        self.key_dim_per_head = key_dim_total.div_left(self.num_heads)
        self.value_dim_per_head = value_dim_total.div_left(self.num_heads)
        self.att_dropout = att_dropout
        self.att_dropout_broadcast = (
            att_dropout_broadcast_default() if att_dropout_broadcast is None else att_dropout_broadcast
        )

    def attention(self, q: Tensor, k: Tensor, v: Tensor, *, kv_axis: Dim) -> Tensor:
        return self._output(self._dot_attention(q, k, v, kv_axis))

    def _dot_attention(self, q: Tensor, k: Tensor, v: Tensor, axis: Dim, causal: Dim | None = None) -> Tensor:
        dropout: Any = {"att_dropout": self.att_dropout, "att_dropout_broadcast": self.att_dropout_broadcast}
        return dot_attention(
            q, k, v, key_dim=self.key_dim_per_head, axis=axis, causal_query_spatial_dim=causal, **dropout
        )

    def _by_heads(self, x: Tensor, total: Dim, parts: Sequence[Dim]) -> tuple[Tensor, ...]:
        """In `total`, each head has its parts side by side."""
        raw, others = with_last(x, total)
        raw = raw.reshape(*raw.shape[:-1], self.num_heads.extent, total.extent // self.num_heads.extent)
        pieces = raw.split_with_sizes([part.extent for part in parts], -1) if len(parts) > 1 else [raw]
        return tuple(
            [
                wrap(piece, (*others, self.num_heads, part), None, part)
                for piece, part in zip(pieces, parts, strict=True)
            ]
        )

    def _output(self, attended: Tensor) -> Tensor:
        """The heads side by side, and then through `proj`."""
        inner, total = (self.num_heads, self.value_dim_per_head), self.value_dim_total
        others = [dim for dim in attended.dims if dim not in inner]
        out = wrap(align(attended.raw, attended.dims, (*others, *inner)).flatten(-2), (*others, total), None, total)
        return self.proj(out) if self.proj else out
