"""A dataset that a function chooses anew for each epoch."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from returnn_runtime.config import call_user
from returnn_runtime.config.nested import are_same
from returnn_runtime.datasets.epochs import Epoch
from returnn_runtime.datasets.factory import open_native
from returnn_runtime.datasets.native import NativeDataset, Picker
from returnn_runtime.datasets.ordering import Indices
from returnn_runtime.datasets.wrapping import Wrapper
from returnn_runtime.file_cache.cached_file import map_leaves
from returnn_runtime.upstream import known_as
from returnn_runtime.workers import OwnRandomState


@known_as("returnn.datasets.meta")
class VariableDataset(Wrapper):
    """`get_dataset(self, epoch)` gives a dataset dict. The latest `dataset_lru_cache_size` that differ stay open."""

    def __init__(
        self,
        *,
        get_dataset: Callable[..., Any],
        dataset_lru_cache_size: int | None = 1,
        always_same_tags: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self._get_dataset, self._always_same_tags = get_dataset, always_same_tags
        self._capacity = dataset_lru_cache_size
        self._open: list[tuple[Any, NativeDataset]] = []
        self.resources.callback(self._keep, 0)
        self.is_planned = self._switch_to(1).is_planned

    def select(self, epoch: int) -> Epoch:
        return self._switch_to(epoch).select(epoch)

    def take(self, epoch: int, order: Indices) -> Epoch:
        return self._switch_to(epoch).take(epoch, order)

    def picker(self, tags: Sequence[str], needed: NDArray[np.bool_] | None = None) -> Picker:
        unneeded = np.zeros(len(tags), bool)
        return lambda epoch, rows: self._switch_to(epoch).picker(tags, unneeded)(epoch, rows)

    def get_all_tags(self) -> Sequence[str]:
        if not self._always_same_tags:
            raise NotImplementedError(f"{self} cannot list its tags, unless always_same_tags promises that they stay.")
        return super().get_all_tags()

    def _switch_to(self, epoch: int) -> NativeDataset:
        with OwnRandomState(self.context.seed, self.random_seed_offset, epoch):
            spec = call_user(self._get_dataset, self=self, epoch=epoch)
        known = [place for place, (other, _) in enumerate(self._open) if are_same(spec, other)]
        if known:
            self._open.append(self._open.pop(known[0]))
        else:
            self._keep(len(self._open) if self._capacity is None else self._capacity - 1)
            snapshot = map_leaves(spec, lambda leaf: leaf)  # the function may return one dict, changed each time
            with OwnRandomState("open"):  # apart from the epoch's, as a resumed run opens in another epoch
                self._open.append((snapshot, open_native(spec, self.context, name=self.name)))
        self.inner = self._open[-1][1]
        return self.inner

    def _keep(self, count: int) -> None:
        while len(self._open) > max(count, 0):
            self._open.pop(0)[1].close()
