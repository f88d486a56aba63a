"""RETURNN's `returnn.tensor.tensor_dict`."""

from returnn_runtime.tensor import Dim, Tensor, TensorDict

__all__ = ["Dim", "Tensor", "TensorDict"]
