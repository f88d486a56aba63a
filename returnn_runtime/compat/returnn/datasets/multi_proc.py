"""RETURNN's `returnn.datasets.multi_proc`."""

from returnn_runtime.datasets.multi_proc import MultiProcDataset

__all__ = ["MultiProcDataset"]
