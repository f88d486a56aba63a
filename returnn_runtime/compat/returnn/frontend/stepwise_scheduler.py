"""RETURNN's `returnn.frontend.stepwise_scheduler`."""

from returnn_runtime.modules.schedules import PiecewiseLinearStepwiseScheduler

__all__ = ["PiecewiseLinearStepwiseScheduler"]
