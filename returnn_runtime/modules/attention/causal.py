"""Self-attention to the past: over a whole sequence, or going on from a state by one step or by several."""

from collections.abc import Sequence
from typing import Any

from returnn_runtime import frontend as rf
from returnn_runtime.frontend import State
from returnn_runtime.modules.attention.positions import apply_rope, rope_angles
from returnn_runtime.modules.attention.self_attention import SelfAttentionBase, renamed
from returnn_runtime.tensor import Dim, Tensor, single_step_dim
from returnn_runtime.upstream import known_as


@known_as("returnn.frontend.attention")
class CausalSelfAttentionState(State):
    """The keys and values so far, along `accum_axis`. The keys have no positions in them."""

    def __init__(
        self, *args: Any, k_accum: Tensor | None = None, v_accum: Tensor | None = None, accum_axis: Dim | None = None
    ) -> None:
        super().__init__(*args or [{"k_accum": k_accum, "v_accum": v_accum, "accum_axis": accum_axis}])


def begins(axis: Dim, state: State | None) -> bool:
    """Whether `axis` holds a sequence from its start."""
    return axis != single_step_dim and (not state or state.accum_axis.dimension == 0)


def extend_history(
    k: Tensor, v: Tensor, *, axis: Dim, state: Any, self: object = None
) -> tuple[Tensor, Tensor, Dim, CausalSelfAttentionState]:
    """All keys and values, the dimension of those that each query may see, and the next state."""
    whole, before = axis, 0
    if axis == single_step_dim:
        if not state:
            raise ValueError("A single step needs a state. The first one is default_initial_state(batch_dims=...).")
        k, whole = rf.cum_concat_step(k, prev_accum=state.k_accum, axis=state.accum_axis)
        v, _ = rf.cum_concat_step(v, prev_accum=state.v_accum, axis=state.accum_axis, out_spatial_dim=whole)
        return k, v, whole, CausalSelfAttentionState(k_accum=k, v_accum=v, accum_axis=whole)
    if not begins(axis, state):
        before = state.accum_axis.get_size_tensor_or_int()
        k, whole = rf.concat((state.k_accum, state.accum_axis), (k, axis), handle_dynamic_dims=True)
        v, _ = rf.concat((state.v_accum, state.accum_axis), (v, axis), out_dim=whole, handle_dynamic_dims=True)
    counts = rf.combine_bc(rf.range_over_dim(axis, device="cpu") + 1, "+", before)
    visible = Dim(rf.minimum(counts, whole.get_dim_value_tensor()), name="history")
    after = CausalSelfAttentionState(k_accum=k, v_accum=v, accum_axis=whole)
    return renamed(k, whole, visible), renamed(v, whole, visible), visible, after


@known_as("returnn.frontend.attention")
class CausalSelfAttention(SelfAttentionBase):
    def __call__(self, source: Tensor, axis: Dim, *, state: Any = None) -> tuple[Tensor, State]:
        q, k, v = self.forward_qkv(source)
        if begins(axis, state):
            after = CausalSelfAttentionState(k_accum=k, v_accum=v, accum_axis=axis)
            return self._attend(q, k, v, axis, axis, 0), after
        k, v, history, after = extend_history(k, v, axis=axis, state=state)
        return self._attend(q, k, v, axis, history, state.accum_axis.get_size_tensor_or_int()), after

    def _attend(self, q: Tensor, k: Tensor, v: Tensor, axis: Dim, history: Dim, start: Tensor | int) -> Tensor:
        """The queries go along `axis` from the position `start`. A `history` that is `axis` is still to be masked."""
        if history is axis:
            return self._output(self._dot_attention(q, k, v, axis, causal=axis))
        return self.attention(q, k, v, kv_axis=history)

    def default_initial_state(self, *, batch_dims: Sequence[Dim], capacity: int | None = None) -> State:
        """The history grows as needed, so `capacity` has no effect."""
        empty = Dim(0, name="history")
        k, v = (
            rf.zeros([*batch_dims, empty, self.num_heads, dim], feature_dim=dim)
            for dim in (self.key_dim_per_head, self.value_dim_per_head)
        )
        return CausalSelfAttentionState(k_accum=k, v_accum=v, accum_axis=empty)


@known_as("returnn.frontend.attention")
class RotaryPosCausalSelfAttention(CausalSelfAttention):
    """Queries and keys are rotated by their positions (Su et al., 2021)."""

    def _attend(self, q: Tensor, k: Tensor, v: Tensor, axis: Dim, history: Dim, start: Tensor | int) -> Tensor:
        dim = self.key_dim_per_head
        of_keys = rope_angles(history, dim, q.device)
        of_queries = of_keys if history is axis else rope_angles(axis, dim, q.device, start)
        return super()._attend(apply_rope(q, of_queries, dim), apply_rope(k, of_keys, dim), v, axis, history, start)
