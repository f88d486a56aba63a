"""RETURNN's `returnn.frontend.const`."""

from returnn_runtime.frontend.constants import *
