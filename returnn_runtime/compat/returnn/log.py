"""RETURNN's `returnn.log`."""

from returnn_runtime.log_streams import log

__all__ = ["log"]
