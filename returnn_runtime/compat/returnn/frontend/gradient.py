"""RETURNN's `returnn.frontend.gradient`."""

from returnn_runtime.frontend.gradients import *
