"""RETURNN's `returnn.frontend.linear`."""

from returnn_runtime.modules.linear import Embedding, Linear

__all__ = ["Embedding", "Linear"]
