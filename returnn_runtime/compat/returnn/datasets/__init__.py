"""RETURNN's `returnn.datasets`."""

from returnn_runtime.datasets import Dataset, DatasetSeq, init_dataset

__all__ = ["Dataset", "DatasetSeq", "init_dataset"]
