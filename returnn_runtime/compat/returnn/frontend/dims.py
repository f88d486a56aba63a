"""RETURNN's `returnn.frontend.dims`."""

from returnn_runtime.frontend.dims import *
