"""The one small batch that a rehearsal on the bundled runtime takes from each dataset."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from returnn_runtime.batching import Batch
from returnn_runtime.datasets import Dataset, Selection
from returnn_runtime.datasets.ordering import Indices
from returnn_runtime.engine.inputs import Input
from returnn_runtime.formats.hdf_reader import StreamSpec
from returnn_runtime.rehearsal.made_up import SEQUENCE_COUNT, TAGS
from returnn_runtime.tensor.tensor import dtype_name


class Sample(Input):
    """An input whose epoch is a few sequences of its first batch."""

    @property
    def is_made_up(self) -> bool:
        return isinstance(self.dataset, MadeUpDataset)

    def batches(self, epoch: int) -> list[Batch]:
        first = super().batches(epoch)[0]
        # With its longest, as the model may be unable to take a batch that is padded to less.
        longest = np.argsort(-sum(map(first.lengths, first.sequences.lengths)), kind="stable")[:1]
        others = np.setdiff1d(np.arange(len(first)), longest)[: SEQUENCE_COUNT - 1]
        return [replace(first, indices=first.indices[np.union1d(longest, others)])]


class MadeUpDataset(Dataset):
    """The sequences of `make_up`. It is its own `Sequences`."""

    def __init__(self, sequences: Sequence[Mapping[str, NDArray[Any]]]) -> None:
        super().__init__(name="made up")
        self._arrays = {key: [np.atleast_1d(sequence[key]) for sequence in sequences] for key in sequences[0]}
        self.lengths = {key: np.array(list(map(len, arrays))) for key, arrays in self._arrays.items()}

    def select(self, epoch: int) -> Selection:
        return Selection(self, np.arange(SEQUENCE_COUNT))

    def describe(self) -> Iterator[tuple[str, Mapping[str, StreamSpec]]]:
        firsts = {key: arrays[0] for key, arrays in self._arrays.items()}
        yield (
            "No dataset can fit",
            {key: StreamSpec(dtype_name(first), first.shape[1:]) for key, first in firsts.items()},
        )

    def gather(self, key: str, indices: Indices) -> NDArray[Any]:
        arrays = self._arrays[key]
        batch = np.zeros((len(indices), self.lengths[key][indices].max(), *arrays[0].shape[1:]), arrays[0].dtype)
        for slot, index in enumerate(indices):
            batch[slot, : len(arrays[index])] = arrays[index]
        return batch.astype(object) if batch.dtype.kind == "U" else batch  # as an HDF file gives strings

    def tags(self, indices: Indices) -> list[str]:
        return [TAGS[index] for index in indices]
