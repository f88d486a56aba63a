"""RETURNN's `returnn.datasets.cached2`."""

from returnn_runtime.datasets import CachedDataset2, DatasetSeq

__all__ = ["CachedDataset2", "DatasetSeq"]
