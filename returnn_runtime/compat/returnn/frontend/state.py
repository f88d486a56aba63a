"""RETURNN's `returnn.frontend.state`."""

from returnn_runtime.frontend.state import *
