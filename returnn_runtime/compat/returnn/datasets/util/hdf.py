"""MiniReturnn's `returnn.datasets.util.hdf`."""

from returnn_runtime.formats.hdf_writer import SimpleHDFWriter

__all__ = ["SimpleHDFWriter"]
