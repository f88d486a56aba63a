"""Datasets: which sequences an epoch has, in which order, and how to read a batch of them. No torch is needed."""

from typing import Any

from returnn_runtime.datasets.context import Context
from returnn_runtime.datasets.custom import CachedDataset2, DatasetSeq
from returnn_runtime.datasets.epochs import Selection, Seq, Sequences, Stream
from returnn_runtime.datasets.factory import CLASS_NAMES, get_dataset_class, init_dataset
from returnn_runtime.datasets.interface import Dataset
from returnn_runtime.datasets.ordering import Ordering, Shard

__all__ = [
    "CachedDataset2",
    "Context",
    "Dataset",
    "DatasetSeq",
    "Ordering",
    "Selection",
    "Seq",
    "Sequences",
    "Shard",
    "Stream",
    "get_dataset_class",
    "init_dataset",
]
__all__.extend(CLASS_NAMES)


def __getattr__(name: str) -> Any:
    """The bundled datasets, each imported when it is asked for: they need h5py, soundfile and more."""
    if name not in CLASS_NAMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return get_dataset_class(name)
