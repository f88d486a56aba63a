"""The base of datasets that have the keys and the tags of one inside them."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from returnn_runtime.datasets.native import NativeDataset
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
