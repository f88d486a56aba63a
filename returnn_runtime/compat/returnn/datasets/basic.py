"""RETURNN's `returnn.datasets.basic`."""

from returnn_runtime.datasets import Dataset, DatasetSeq, get_dataset_class, init_dataset
from returnn_runtime.datasets.specs import convert_data_dims
from returnn_runtime.tensor import TensorDict
from returnn_runtime.vocabulary import Vocabulary

__all__ = [
    "Dataset",
    "DatasetSeq",
    "TensorDict",
    "Vocabulary",
    "convert_data_dims",
    "get_dataset_class",
    "init_dataset",
]
