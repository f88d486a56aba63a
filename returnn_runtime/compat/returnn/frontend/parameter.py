"""RETURNN's `returnn.frontend.parameter`."""

from returnn_runtime.modules.parameter import Parameter, set_parameter_copy_behavior_ctx

__all__ = ["Parameter", "set_parameter_copy_behavior_ctx"]
