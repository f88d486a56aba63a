"""RETURNN's `returnn.torch.optim.lion`."""

from returnn_runtime.optim.lion import Lion

__all__ = ["Lion"]
