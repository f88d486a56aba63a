"""RETURNN's `returnn.frontend.rand`."""

from returnn_runtime.frontend.draws import *
