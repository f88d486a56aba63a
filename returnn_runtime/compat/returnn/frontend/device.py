"""RETURNN's `returnn.frontend.device`."""

from returnn_runtime.frontend.devices import *
