"""RETURNN's `returnn.frontend.loss`."""

from returnn_runtime.frontend.criteria import *
from returnn_runtime.frontend.ctc import *
