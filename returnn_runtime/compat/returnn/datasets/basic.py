"""RETURNN's `returnn.datasets.basic`."""

from returnn_runtime.datasets import Dataset, init_dataset

__all__ = ["Dataset", "init_dataset"]
