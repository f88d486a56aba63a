"""RETURNN's `returnn.frontend.control_flow_ctx`."""

from returnn_runtime.frontend import control_flow_ctx

__all__ = ["control_flow_ctx"]
