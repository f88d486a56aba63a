"""Datasets: which sequences an epoch has, in which order, and how to read a batch of them. No torch is needed."""

from returnn_runtime.datasets.base import Dataset, Selection, Sequences
from returnn_runtime.datasets.distribute_files import DistributeFilesDataset
from returnn_runtime.datasets.factory import init_dataset
from returnn_runtime.datasets.hdf import HDFDataset

__all__ = ["Dataset", "DistributeFilesDataset", "HDFDataset", "Selection", "Sequences", "init_dataset"]
