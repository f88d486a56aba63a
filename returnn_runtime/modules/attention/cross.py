"""Attention of a decoder to an encoder."""

from returnn_runtime.frontend import State
from returnn_runtime.modules.attention.heads import MultiHead
from returnn_runtime.modules.init import Glorot
from returnn_runtime.modules.linear import Linear
from returnn_runtime.tensor import Dim, Tensor
from returnn_runtime.upstream import known_as


@known_as("returnn.frontend.attention")
class CrossAttention(MultiHead):
    def __init__(
        self,
        encoder_dim: Dim,
        query_in_dim: Dim,
        proj_dim: Dim | None,
        *,
        key_dim_total: Dim,
        value_dim_total: Dim,
        num_heads: int | Dim,
        with_bias: bool = True,
        att_dropout: float = 0.1,
        att_dropout_broadcast: bool | None = None,
    ) -> None:
        super().__init__(proj_dim, key_dim_total, value_dim_total, num_heads, att_dropout, att_dropout_broadcast)
        self.encoder_dim, self.query_in_dim = encoder_dim, query_in_dim
        self.kv_dim_total = key_dim_total + value_dim_total
        self.kv_dim_per_head = self.key_dim_per_head + self.value_dim_per_head
        self.kv = Linear(encoder_dim, self.kv_dim_total, with_bias=with_bias)
        self.q = Linear(query_in_dim, key_dim_total, with_bias=with_bias)
        # The variance that the two would have as parts of one matrix, as in self-attention.
        self.kv.weight.initial, self.q.weight.initial = Glorot(scale=3 / 4), Glorot(scale=1 / 2)
        self.proj = Linear(value_dim_total, proj_dim, with_bias=with_bias) if proj_dim else None

    def transform_encoder(self, encoder: Tensor, *, axis: Dim) -> State:
        """What each call takes as `encoder`."""
        k, v = self.forward_kv(encoder)
        return State(k=k, v=v, kv_axis=axis)

    def forward_kv(self, source: Tensor) -> tuple[Tensor, ...]:
        return self._by_heads(self.kv(source), self.kv_dim_total, [self.key_dim_per_head, self.value_dim_per_head])

    def forward_query(self, source: Tensor) -> Tensor:
        return self._by_heads(self.q(source), self.key_dim_total, [self.key_dim_per_head])[0]

    def __call__(self, q: Tensor, encoder: State) -> Tensor:
        return self.attention(q=self.forward_query(q), **encoder)
