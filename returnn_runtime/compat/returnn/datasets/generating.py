"""RETURNN's `returnn.datasets.generating`."""

from returnn_runtime.datasets.generating import (
    DummyDataset,
    DummyDatasetMultipleSequenceLength,
    GeneratingDataset,
    Task12AXDataset,
)
from returnn_runtime.datasets.static import StaticDataset
from returnn_runtime.vocabulary import Vocabulary

__all__ = [
    "DummyDataset",
    "DummyDatasetMultipleSequenceLength",
    "GeneratingDataset",
    "StaticDataset",
    "Task12AXDataset",
    "Vocabulary",
]
