"""RETURNN's `returnn.frontend.backend`."""

from returnn_runtime.frontend.backend import *
