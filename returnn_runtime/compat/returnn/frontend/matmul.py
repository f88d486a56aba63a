"""RETURNN's `returnn.frontend.matmul`."""

from returnn_runtime.frontend.products import *
