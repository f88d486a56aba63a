"""A dataset that is read by several workers."""

from collections.abc import Generator, Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from returnn_runtime.datasets.epochs import Epoch, Selection, Seq, Stream, never_falling
from returnn_runtime.datasets.factory import open_native, resolve
from returnn_runtime.datasets.native import NativeDataset
from returnn_runtime.datasets.ordering import Indices, Shard
from returnn_runtime.datasets.wrapping import Wrapper
from returnn_runtime.errors import ConfigError
from returnn_runtime.file_cache import CacheUsage
from returnn_runtime.upstream import known_as
from returnn_runtime.workers import Replica, take_turns

_INHERITED = {"name", "file_cache", "random_seed_offset", "_num_shards", "_shard_index"}


@known_as("returnn.datasets.multi_proc")
class MultiProcDataset(Wrapper):
    """`num_workers` replicas of `dataset` take turns. Other options are defaults for `dataset`.

    With `sharding_method` "seq_order" they share one order, with "dedicated" each orders a shard of its own. The number
    of replicas decides what is drawn at random, as in RETURNN; how many processes they get does not.
    """

    def __init__(
        self, dataset: Any, num_workers: int, buffer_size: int = 1, sharding_method: str = "seq_order", **options: Any
    ) -> None:
        super().__init__(**{key: options.pop(key) for key in _INHERITED & options.keys()})
        if num_workers < 1 or sharding_method not in ("seq_order", "dedicated"):
            raise ConfigError(
                f'{self}: num_workers must be at least 1, and sharding_method "seq_order" or "dedicated".'
            )
        self.dataset, self.num_workers = resolve(dataset, str(self)), num_workers
        if not isinstance(self.dataset, Mapping):
            raise ConfigError(f"{self}: `dataset` must be a dict, from which each worker makes its own.")
        self._defaults, self._is_dedicated = {"name": self.name, **options}, sharding_method == "dedicated"
        self.inner = self.resources.enter_context(open_native(self.dataset, self.context, **self._defaults))
        self.is_planned = self.inner.is_planned and not self._is_dedicated

    def select(self, epoch: int) -> Epoch:
        if not self._is_dedicated:
            return self._spread(epoch, self.inner.select(epoch))
        lanes = self._start(epoch, [None] * self.num_workers)
        counts = [next(lane) for lane in lanes]
        return Stream(self._in_turn(lanes), None if None in counts else sum(counts))

    def take(self, epoch: int, order: Indices) -> Epoch:
        return self._spread(epoch, self.inner.take(epoch, order))

    def _spread(self, epoch: int, whole: Epoch) -> Epoch:
        if isinstance(whole, Selection):  # which is read faster here than a worker could send it
            turns, seats = np.divmod(np.arange(whole.count), self.num_workers)
            progress = np.maximum.accumulate((turns + 1) / np.bincount(seats)[seats])
            return replace(whole, own_progress=progress)
        if (order := whole.corpus_order) is None:
            raise ConfigError(f'{self}: its dataset has no order to share out. Set "sharding_method": "dedicated".')

        def seqs() -> Iterator[Seq]:
            lanes = self._start(epoch, [order[seat :: self.num_workers] for seat in range(self.num_workers)])
            for lane in lanes:
                next(lane)
            yield from self._in_turn(lanes)

        return Stream(seqs(), whole.count, order)

    def _start(self, epoch: int, orders: list[Indices] | list[None]) -> list[Iterator[Any]]:
        seed = self.context.seed_for(epoch)
        return [
            replica.run(_read, epoch, order, seed=(*seed, seat))
            for seat, (replica, order) in enumerate(zip(self._replicas, orders, strict=True))
        ]

    def _in_turn(self, lanes: list[Iterator[Seq]]) -> Iterator[Seq]:
        return never_falling(take_turns(lanes, self.context.file_cache.add_usage))

    @cached_property
    def _replicas(self) -> list[Replica]:
        replicas = []
        for seat in range(self.num_workers):
            context = self.context.in_lane(Shard(seat, self.num_workers)) if self._is_dedicated else self.context
            opener = partial(open_native, self.dataset, context, **self._defaults)
            replicas.append(replica := self.context.workers.host(seat, opener))
            self.resources.callback(replica.close)
        return replicas


def _read(dataset: NativeDataset, epoch: int, order: Indices | None) -> Generator[Any, None, CacheUsage]:
    """The number of sequences, and then each."""
    share = dataset.select(epoch) if order is None else dataset.take(epoch, order)
    yield share.count
    yield from share
    return dataset.context.file_cache.take_usage()
