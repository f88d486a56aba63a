"""RETURNN's `returnn.datasets.hdf`."""

from returnn_runtime.datasets import HDFDataset
from returnn_runtime.formats.hdf_writer import SimpleHDFWriter

__all__ = ["HDFDataset", "SimpleHDFWriter"]
