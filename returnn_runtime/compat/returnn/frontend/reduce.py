"""RETURNN's `returnn.frontend.reduce`."""

from returnn_runtime.frontend.reductions import *
from returnn_runtime.modules import RunningMean as RunningMean
