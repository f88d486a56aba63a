"""RETURNN's `returnn.frontend.label_smoothing`."""

from returnn_runtime.frontend.smoothing import *
