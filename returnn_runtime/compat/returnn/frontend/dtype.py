"""RETURNN's `returnn.frontend.dtype`."""

from returnn_runtime.frontend.dtypes import *
