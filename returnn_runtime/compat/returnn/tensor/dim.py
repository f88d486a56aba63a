"""RETURNN's `returnn.tensor.dim`."""

from returnn_runtime.tensor.dim import Dim, DimKind, batch_dim, single_step_dim
from returnn_runtime.tensor.lookups import VerifyOutShapeException

__all__ = ["Dim", "DimKind", "VerifyOutShapeException", "batch_dim", "single_step_dim"]
