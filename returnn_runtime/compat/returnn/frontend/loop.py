"""RETURNN's `returnn.frontend.loop`."""

from returnn_runtime.frontend.control import *
