"""Self-attention that knows the distance from query to key, after Dai et al. (2019) or Shaw et al. (2018)."""

from typing import Any

from returnn_runtime import frontend as rf
from returnn_runtime.lazy import F
from returnn_runtime.modules.attention.causal import CausalSelfAttention
from returnn_runtime.modules.attention.dot import Attention
from returnn_runtime.modules.attention.positions import LearnedRelativePositionalEncoding, relative_positional_encoding
from returnn_runtime.modules.attention.self_attention import SelfAttentionBase
from returnn_runtime.modules.init import Glorot
from returnn_runtime.modules.linear import Linear
from returnn_runtime.modules.parameter import Parameter
from returnn_runtime.tensor import Dim, Tensor, single_step_dim
from returnn_runtime.tensor.axes import align
from returnn_runtime.upstream import known_as


def _by_key(scores: Any, keys: Any) -> Any:
    """From [..., queries, distances and one spare column] to [..., queries, keys].

    Read as rows that are one shorter, each row begins one distance earlier than the row above.
    """
    *lead, queries, columns = scores.shape
    flat = scores.flatten(-2)[..., queries - 1 : queries * columns - 1]
    return flat.reshape(*lead, queries, columns - 1)[..., :keys]


def rel_shift(x: Tensor, axis: Dim, pos_emb_spatial_dim: Dim, hist_dim: Dim) -> Tensor:
    """From scores by query and distance to scores by query and key."""
    if pos_emb_spatial_dim == hist_dim:
        return x
    others = x.remaining_dims([axis, pos_emb_spatial_dim])
    raw = F.pad(align(x.raw, x.dims, (*others, axis, pos_emb_spatial_dim)), (0, 1))
    return x.holding_as(_by_key(raw, hist_dim.extent), (*others, axis, hist_dim))


class _Relative(SelfAttentionBase):
    def __init__(
        self,
        in_dim: Dim,
        proj_dim: Dim | None,
        *,
        key_dim_total: Dim,
        value_dim_total: Dim,
        num_heads: int | Dim,
        with_bias: bool = True,
        with_linear_pos: bool = True,
        with_pos_bias: bool = True,
        learnable_pos_emb: bool = False,
        learnable_pos_emb_clipping: int = 16,
        separate_pos_emb_per_head: bool = True,
        pos_emb_dropout: float = 0.0,
        att_dropout: float = 0.1,
    ) -> None:
        sizes: Any = {"key_dim_total": key_dim_total, "value_dim_total": value_dim_total, "num_heads": num_heads}
        super().__init__(in_dim, proj_dim, with_bias=with_bias, att_dropout=att_dropout, **sizes)
        self.separate_pos_emb_per_head, self.pos_emb_dropout = separate_pos_emb_per_head, pos_emb_dropout
        as_keys = key_dim_total if separate_pos_emb_per_head else self.key_dim_per_head
        self.pos_emb_feat_dim = in_dim if with_linear_pos else as_keys
        self.linear_pos = Linear(in_dim, as_keys, with_bias=False) if with_linear_pos else None
        self.learned_pos_emb = None
        if learnable_pos_emb:
            clipping = learnable_pos_emb_clipping
            self.learned_pos_emb = LearnedRelativePositionalEncoding(self.pos_emb_feat_dim, clipping=clipping)
        self.pos_bias_u, self.pos_bias_v = (
            Parameter([self.num_heads, self.key_dim_per_head], initial=Glorot()) if with_pos_bias else None
            for _ in range(2)
        )

    def _position_keys(self, axis: Dim, history: Dim, start: Tensor | int, device: str | None) -> tuple[Tensor, Dim]:
        """A key for each distance, and their dimension."""
        pairs: Any = {"query_spatial_dim": axis, "key_value_spatial_dim": history}
        if history is not axis and axis != single_step_dim:
            pairs["query_offset"] = start
        if self.learned_pos_emb is None:
            keys, distances = relative_positional_encoding(**pairs, feat_dim=self.pos_emb_feat_dim, device=device)
        else:
            keys, distances = self.learned_pos_emb(**pairs)
        if self.pos_emb_dropout:
            keys = rf.dropout(keys, self.pos_emb_dropout)
        if self.linear_pos is not None:
            keys = self.linear_pos(keys)
        if self.separate_pos_emb_per_head:
            [keys] = self._by_heads(keys, self.key_dim_total, [self.key_dim_per_head])
        return keys, distances

    def _attend(
        self,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        axis: Dim,
        history: Dim,
        start: Tensor | int,
        *,
        masks_future: bool = True,
    ) -> Tensor:
        position_keys, distances = self._position_keys(axis, history, start, q.device)
        rows = None if axis == single_step_dim else axis
        attention = Attention(q, k, v, self.key_dim_per_head, history, rows)
        query, for_keys, for_positions = attention.query, self.pos_bias_u, self.pos_bias_v
        if for_keys is not None:
            attention.query = (query + attention.like_query(for_keys)).to(query.dtype)
        if for_positions is not None:
            query = query + attention.like_query(for_positions)
        scaled = attention.like_keys(position_keys, distances).transpose(-1, -2) * self.key_dim_per_head.extent**-0.5
        bias = query @ scaled if rows is None else _by_key(query @ F.pad(scaled, (0, 1)), attention.keys.shape[-2])
        is_causal = masks_future and history is axis
        return self._output(
            attention.result(self.att_dropout, self.att_dropout_broadcast, bias=bias, is_causal=is_causal)
        )


@known_as("returnn.frontend.attention")
class RelPosSelfAttention(_Relative):
    _rel_shift = staticmethod(rel_shift)

    def __call__(self, source: Tensor, *, axis: Dim, **_: Any) -> Tensor:
        q, k, v = self.forward_qkv(source)
        return self._attend(q, k, v, axis, axis, 0, masks_future=False)


@known_as("returnn.frontend.attention")
class RelPosCausalSelfAttention(_Relative, CausalSelfAttention):
    pass
