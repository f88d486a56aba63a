"""RETURNN's `returnn.frontend.cond`."""

from returnn_runtime.frontend import cond

__all__ = ["cond"]
