"""RETURNN's `returnn.frontend.attention`."""

from returnn_runtime.modules.attention import causal, dot, positions, relative
from returnn_runtime.modules.attention.causal import (
    CausalSelfAttention,
    CausalSelfAttentionState,
    RotaryPosCausalSelfAttention,
)
from returnn_runtime.modules.attention.cross import CrossAttention
from returnn_runtime.modules.attention.dot import dot_attention
from returnn_runtime.modules.attention.positions import (
    LearnedRelativePositionalEncoding,
    relative_positional_encoding,
    sinusoidal_encoding,
    sinusoidal_positional_encoding,
)
from returnn_runtime.modules.attention.relative import RelPosCausalSelfAttention, RelPosSelfAttention
from returnn_runtime.modules.attention.self_attention import RotaryPosSelfAttention, SelfAttention, SelfAttentionBase

__all__ = [
    "CausalSelfAttention",
    "CausalSelfAttentionState",
    "CrossAttention",
    "LearnedRelativePositionalEncoding",
    "RelPosCausalSelfAttention",
    "RelPosSelfAttention",
    "RotaryPosCausalSelfAttention",
    "RotaryPosSelfAttention",
    "SelfAttention",
    "SelfAttentionBase",
    "dot_attention",
    "relative_positional_encoding",
    "sinusoidal_encoding",
    "sinusoidal_positional_encoding",
]

# Private upstream, but users' own attention modules import them.
_apply_rope = _apply_rope_real = positions.apply_rope
_att_dropout_broadcast_default = dot.att_dropout_broadcast_default
_causal_self_att_step = causal.extend_history
_make_indices = positions.relative_positions
_rel_pos_enc_shift = relative.rel_shift
