"""The frontend's modules. What is listed here appears as `rf.NAME`. Only `bridge` imports torch."""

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
from returnn_runtime.modules.audio.spectra import stft
from returnn_runtime.modules.averages import moments, normalize
from returnn_runtime.modules.base import Functional, Module
from returnn_runtime.modules.batch_norm import BatchNorm, RunningMean, batch_norm_distributed_default
from returnn_runtime.modules.containers import ModuleList, ParameterList, Sequential, sequential
from returnn_runtime.modules.convolution import Conv1d, Conv2d, Conv3d, conv
from returnn_runtime.modules.linear import Embedding, Linear
from returnn_runtime.modules.normalization import GroupNorm, GroupNormSpatial, LayerNorm, Normalize, RMSNorm
from returnn_runtime.modules.parameter import Parameter, set_parameter_copy_behavior_ctx
from returnn_runtime.modules.parametrize import (
    WeightDropout,
    WeightNoise,
    is_parametrized,
    register_parametrization,
    remove_parametrization,
    weight_dropout,
    weight_noise,
)
from returnn_runtime.modules.pooling import max_pool, max_pool1d, pool, pool1d, pool2d, pool3d
from returnn_runtime.modules.recurrent import LSTM, LstmState, ZoneoutLSTM
from returnn_runtime.modules.schedules import PiecewiseLinear, PiecewiseLinearStepwiseScheduler
from returnn_runtime.modules.transposed import TransposedConv1d, TransposedConv2d, TransposedConv3d, transposed_conv
from returnn_runtime.modules.windows import (
    calc_conv_out_length,
    calc_transposed_conv_out_length,
    make_conv_out_spatial_dims,
    make_transposed_conv_out_spatial_dims,
)

__all__ = [
    "LSTM",
    "BatchNorm",
    "CausalSelfAttention",
    "CausalSelfAttentionState",
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "CrossAttention",
    "Embedding",
    "Functional",
    "GroupNorm",
    "GroupNormSpatial",
    "LayerNorm",
    "LearnedRelativePositionalEncoding",
    "Linear",
    "LstmState",
    "Module",
    "ModuleList",
    "Normalize",
    "Parameter",
    "ParameterList",
    "PiecewiseLinear",
    "PiecewiseLinearStepwiseScheduler",
    "RMSNorm",
    "RelPosCausalSelfAttention",
    "RelPosSelfAttention",
    "RotaryPosCausalSelfAttention",
    "RotaryPosSelfAttention",
    "RunningMean",
    "SelfAttention",
    "SelfAttentionBase",
    "Sequential",
    "TransposedConv1d",
    "TransposedConv2d",
    "TransposedConv3d",
    "WeightDropout",
    "WeightNoise",
    "ZoneoutLSTM",
    "batch_norm_distributed_default",
    "calc_conv_out_length",
    "calc_transposed_conv_out_length",
    "conv",
    "dot_attention",
    "is_parametrized",
    "make_conv_out_spatial_dims",
    "make_transposed_conv_out_spatial_dims",
    "max_pool",
    "max_pool1d",
    "moments",
    "normalize",
    "pool",
    "pool1d",
    "pool2d",
    "pool3d",
    "register_parametrization",
    "relative_positional_encoding",
    "remove_parametrization",
    "sequential",
    "set_parameter_copy_behavior_ctx",
    "sinusoidal_encoding",
    "sinusoidal_positional_encoding",
    "stft",
    "transposed_conv",
    "weight_dropout",
    "weight_noise",
]
