"""The one small batch that a rehearsal on the bundled runtime takes from each dataset."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from returnn_runtime.batching import Loader, Padded
from returnn_runtime.datasets import Selection, Seq
from returnn_runtime.datasets.native import NativeDataset
from returnn_runtime.datasets.specs import KeySpec, Specs
from returnn_runtime.datasets.views import Loaded
from returnn_runtime.rehearsal.made_up import SEQUENCE_COUNT, TAGS


@dataclass(frozen=True)
class Sample:
    """An input whose epoch is a few sequences of its first batch."""

    loader: Loader
    is_made_up: bool = False

    def epoch(self, number: int) -> Iterator[Padded]:
        with closing(self.loader.epoch(number)) as batches:
            first = next(batches)
        # With its longest, as the model may be unable to take a batch that is padded to less.
        longest = np.argsort(-sum(first.lengths.values(), np.zeros(len(first))), kind="stable")[:1]
        others = np.setdiff1d(np.arange(len(first)), longest)[: SEQUENCE_COUNT - 1]
        yield first.subset(np.union1d(longest, others))

    def state_dict(self) -> dict[str, int]:
        return self.loader.state_dict()

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        self.loader.load_state_dict(state)


class MadeUpDataset(NativeDataset):
    """The sequences of `make_up`."""

    is_planned = True

    def __init__(self, sequences: Sequence[Mapping[str, NDArray[Any]]]) -> None:
        super().__init__(name="made up")
        self._sequences = Loaded([Seq(tag, dict(features)) for tag, features in zip(TAGS, sequences, strict=True)])

    def select(self, epoch: int) -> Selection:
        return Selection(self._sequences, np.arange(SEQUENCE_COUNT))

    def describe(self) -> Iterator[tuple[str, Specs]]:
        yield "No dataset can fit", {key: KeySpec.like(first) for key, first in self._sequences.specs.items()}
