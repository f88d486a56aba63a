"""RETURNN's `returnn.frontend.math_`."""

from returnn_runtime.frontend.activations import *
from returnn_runtime.frontend.arithmetic import *
