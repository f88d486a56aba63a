"""RETURNN's `returnn.datasets.distrib_files`."""

from returnn_runtime.datasets.distribute_files import DistributeFilesDataset

__all__ = ["DistributeFilesDataset"]
