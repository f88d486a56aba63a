"""RETURNN's `returnn.tensor.tensor`."""

from returnn_runtime.tensor import Tensor

__all__ = ["Tensor"]
