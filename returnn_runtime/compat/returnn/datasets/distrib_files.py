"""RETURNN's `returnn.datasets.distrib_files`."""

from returnn_runtime.datasets import DistributeFilesDataset

__all__ = ["DistributeFilesDataset"]
