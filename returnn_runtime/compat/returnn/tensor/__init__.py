"""RETURNN's `returnn.tensor`."""

from returnn_runtime.tensor import Dim, Tensor, TensorDict, batch_dim

__all__ = ["Dim", "Tensor", "TensorDict", "batch_dim"]
