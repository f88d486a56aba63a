"""Tensors with named dimensions. They hold NumPy arrays or torch tensors, and import neither."""

from returnn_runtime.tensor.dim import Dim, batch_dim, single_step_dim
from returnn_runtime.tensor.tensor import Tensor, wrap
from returnn_runtime.tensor.tensor_dict import TensorDict

__all__ = ["Dim", "Tensor", "TensorDict", "batch_dim", "single_step_dim", "wrap"]
