"""The base of datasets that have the keys and the tags of one inside them."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from returnn_runtime.datasets.epochs import Epoch
from returnn_runtime.datasets.native import NativeDataset, Picker
from returnn_runtime.datasets.ordering import Indices
from returnn_runtime.datasets.specs import Specs


class Wrapper(NativeDataset):
    self_cached_options = frozenset({"dataset"})
    inner: NativeDataset

    def sort_lengths(self) -> NDArray[Any]:
        return self.inner.sort_lengths()

    def passes_filter(self) -> NDArray[np.bool_]:
        return self.inner.passes_filter()

    def describe(self) -> Iterator[tuple[str, Specs]]:
        return self.inner.describe()

    @cached_property
    def labels(self) -> dict[str, list[str]]:
        return self.inner.labels

    def get_total_num_seqs(self, *, fast: bool = False) -> int:
        return self.inner.get_total_num_seqs()

    def get_all_tags(self) -> Sequence[str]:
        return self.inner.get_all_tags()


class Borrowed(Wrapper):
    """A dataset that was given open, and not as a dict. It may serve elsewhere too, so closing this leaves it open."""

    def __init__(self, inner: NativeDataset) -> None:
        self.context, self.inner, self.is_planned = inner.context, inner, inner.is_planned
        super().__init__(inner.name, estimated_num_seqs=inner._estimated_num_seqs)

    def select(self, epoch: int) -> Epoch:
        return self.inner.select(epoch)

    def take(self, epoch: int, order: Indices) -> Epoch:
        return self.inner.take(epoch, order)

    def picker(self, tags: Sequence[str], needed: NDArray[np.bool_] | None = None) -> Picker:
        return self.inner.picker(tags, needed)
