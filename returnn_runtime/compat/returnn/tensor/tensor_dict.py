"""RETURNN's `returnn.tensor.tensor_dict`."""

from returnn_runtime.tensor import TensorDict

__all__ = ["TensorDict"]
