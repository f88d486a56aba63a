"""RETURNN's `returnn.datasets.text_dict`."""

from returnn_runtime.datasets.text_dict import TextDictDataset

__all__ = ["TextDictDataset"]
