"""RETURNN's `returnn.util.basic`."""

from returnn_runtime.cache_manager import cf

__all__ = ["cf"]
