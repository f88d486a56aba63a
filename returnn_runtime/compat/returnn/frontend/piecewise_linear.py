"""RETURNN's `returnn.frontend.piecewise_linear`."""

from returnn_runtime.modules.schedules import PiecewiseLinear

__all__ = ["PiecewiseLinear"]
