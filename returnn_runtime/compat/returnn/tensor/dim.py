"""RETURNN's `returnn.tensor.dim`."""

from returnn_runtime.tensor.dim import Dim, DimKind, batch_dim

__all__ = ["Dim", "DimKind", "batch_dim"]
