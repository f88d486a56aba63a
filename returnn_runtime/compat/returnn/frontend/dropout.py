"""RETURNN's `returnn.frontend.dropout`."""

from returnn_runtime.frontend.dropping import *
