"""RETURNN's `returnn.frontend.tensor_array`."""

from returnn_runtime.frontend.tensor_array import *
