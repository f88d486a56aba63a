"""RETURNN's `returnn.datasets.meta`."""

from returnn_runtime.datasets.anything import AnythingDataset
from returnn_runtime.datasets.chained import ConcatDataset
from returnn_runtime.datasets.combined import CombinedDataset
from returnn_runtime.datasets.concat import ConcatSeqsDataset
from returnn_runtime.datasets.epoch_filter import EpochWiseFilter
from returnn_runtime.datasets.meta import MetaDataset
from returnn_runtime.datasets.variable import VariableDataset

__all__ = [
    "AnythingDataset",
    "CombinedDataset",
    "ConcatDataset",
    "ConcatSeqsDataset",
    "EpochWiseFilter",
    "MetaDataset",
    "VariableDataset",
]
