"""Attention of a sequence to itself."""

from returnn_runtime.modules.attention.heads import MultiHead
from returnn_runtime.modules.attention.positions import apply_rope, rope_angles
from returnn_runtime.modules.linear import Linear
from returnn_runtime.tensor import Dim, Tensor
from returnn_runtime.tensor.axes import axis_of, replaced
from returnn_runtime.upstream import known_as


@known_as("returnn.frontend.attention")
class SelfAttentionBase(MultiHead):
    def __init__(
        self,
        in_dim: Dim,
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
        self.in_dim = in_dim
        self.qkv_dim_total = 2 * key_dim_total + value_dim_total
        self.qkv_dim_per_head = 2 * self.key_dim_per_head + self.value_dim_per_head
        self.qkv = Linear(in_dim, self.qkv_dim_total, with_bias=with_bias)
        self.proj = Linear(value_dim_total, proj_dim, with_bias=with_bias) if proj_dim else None

    def forward_qkv(self, source: Tensor) -> tuple[Tensor, ...]:
        parts = self.key_dim_per_head, self.key_dim_per_head, self.value_dim_per_head
        return self._by_heads(self.qkv(source), self.qkv_dim_total, parts)


@known_as("returnn.frontend.attention")
class SelfAttention(SelfAttentionBase):
    def __call__(self, source: Tensor, *, axis: Dim) -> Tensor:
        q, k, v = self.forward_qkv(source)
        q, k = self._with_positions(q, k, axis)
        kv_axis = axis.copy(same_as_self=False)
        return self.attention(q, renamed(k, axis, kv_axis), renamed(v, axis, kv_axis), kv_axis=kv_axis)

    def _with_positions(self, q: Tensor, k: Tensor, axis: Dim) -> tuple[Tensor, Tensor]:
        return q, k


@known_as("returnn.frontend.attention")
class RotaryPosSelfAttention(SelfAttention):
    """Queries and keys are rotated by their positions (Su et al., 2021)."""

    def _with_positions(self, q: Tensor, k: Tensor, axis: Dim) -> tuple[Tensor, Tensor]:
        angles = rope_angles(axis, self.key_dim_per_head, q.device)
        return apply_rope(q, angles, self.key_dim_per_head), apply_rope(k, angles, self.key_dim_per_head)


def renamed(x: Tensor, old: Dim, new: Dim) -> Tensor:
    return x.holding_as(x.raw, replaced(x.dims, axis_of(x.dims, old), new))
