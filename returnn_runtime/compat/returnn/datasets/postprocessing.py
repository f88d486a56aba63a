"""RETURNN's `returnn.datasets.postprocessing`."""

from returnn_runtime.datasets.postprocessing import PostprocessingDataset
from returnn_runtime.datasets.stream_functions import LaplaceOrdering, Sequential

__all__ = ["LaplaceOrdering", "PostprocessingDataset", "Sequential"]
