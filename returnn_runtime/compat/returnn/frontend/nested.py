"""RETURNN's `returnn.frontend.nested`."""

from returnn_runtime.frontend.nested import *
