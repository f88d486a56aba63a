"""RETURNN's `returnn.frontend.normalization`."""

from returnn_runtime.modules.averages import moments, normalize
from returnn_runtime.modules.batch_norm import BatchNorm, batch_norm_distributed_default
from returnn_runtime.modules.normalization import GroupNorm, GroupNormSpatial, LayerNorm, Normalize, RMSNorm

__all__ = [
    "BatchNorm",
    "GroupNorm",
    "GroupNormSpatial",
    "LayerNorm",
    "Normalize",
    "RMSNorm",
    "batch_norm_distributed_default",
    "moments",
    "normalize",
]
