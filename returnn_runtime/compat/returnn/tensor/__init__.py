"""RETURNN's `returnn.tensor`."""

from returnn_runtime.tensor import Dim, Tensor, TensorDict, batch_dim, single_step_dim
from returnn_runtime.tensor.lookups import VerifyOutShapeException

__all__ = ["Dim", "Tensor", "TensorDict", "VerifyOutShapeException", "batch_dim", "single_step_dim"]
