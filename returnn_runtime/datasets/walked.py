"""A user's own dataset, read through RETURNN's interface and given out as whole epochs."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from returnn_runtime.datasets.epochs import Seq, Stream
from returnn_runtime.datasets.interface import Dataset
from returnn_runtime.datasets.native import NativeDataset, Picker
from returnn_runtime.datasets.ordering import WHOLE, Indices, Shard
from returnn_runtime.datasets.specs import KeySpec, Specs
from returnn_runtime.errors import ConfigError, DataError
from returnn_runtime.workers import OwnRandomState
from returnn_runtime.workers.lanes import apart

_WALK = (
    *("init_seq_order", "num_seqs", "is_less_than_num_seqs", "load_seqs", "_load_seqs", "_collect_single_seq"),
    *("get_data", "get_data_keys", "get_tag", "get_complete_frac"),
)


def as_native(dataset: Dataset) -> NativeDataset:
    """`dataset` itself, unless a user's class has a say in how it is walked."""
    cls = type(dataset)
    if isinstance(dataset, NativeDataset) and all(getattr(cls, name) is getattr(NativeDataset, name) for name in _WALK):
        return dataset
    return WalkedDataset(dataset)


class WalkedDataset(NativeDataset):
    def __init__(self, inner: Dataset) -> None:
        if not hasattr(inner, "name"):
            raise ConfigError(f"{type(inner).__name__}.__init__ must call super().__init__(**kwargs).")
        self.context, self.inner = inner.context, inner
        super().__init__(inner.name, estimated_num_seqs=inner._estimated_num_seqs)
        if inner.context.part != WHOLE and not inner.supports_sharding():
            raise ConfigError(f"{self} ({type(inner).__name__}) says that it cannot be divided among ranks or workers.")
        self.resources.callback(inner.close)
        self.resources.callback(inner.finish_epoch, free_resources=True)
        self._latest: Seq | None = None
        self._has_begun = False
        self._begin: Callable[[], object] = lambda: self.select(1)

    def select(self, epoch: int) -> Stream:
        if (part := self.inner.part_left_to_reader) == WHOLE:
            self.inner.init_seq_order(epoch=epoch)
            return self._stream()
        # All shards must see the same sequences, also of a dataset that shuffles with the global generators.
        seed = self.context.seed_for(epoch)
        with OwnRandomState(seed, "order"):
            self.inner.init_seq_order(epoch=epoch)
            stream = self._stream(part)
        return replace(stream, seqs=apart(stream.seqs, seed))

    def take(self, epoch: int, order: Indices) -> Stream:
        self.inner.init_seq_order(epoch=epoch, seq_order=order.tolist())
        stream = self._stream()
        if stream.corpus_order is not None and not np.array_equal(stream.corpus_order, order):
            raise ConfigError(f"{type(self.inner).__name__}.init_seq_order must follow its argument seq_order.")
        return stream

    def picker(self, tags: Sequence[str], needed: NDArray[np.bool_] | None = None) -> Picker:
        def pick(epoch: int, rows: Indices) -> Stream:
            wanted = [tags[row] for row in rows.tolist()]
            self.inner.init_seq_order(epoch=epoch, seq_list=wanted)
            return Stream(self._checked(iter(self._stream()), wanted), len(wanted))

        with suppress(NotImplementedError):
            self.get_all_tags()
            super().picker(tags, needed)  # names a missing tag now, not in its epoch
        # It may have no sequences but those that it is asked for.
        self._begin = lambda: pick(1, (np.arange(len(tags)) if needed is None else np.flatnonzero(needed))[:1])
        return pick

    def sort_lengths(self) -> NDArray[Any]:
        return self.inner.sort_lengths() if isinstance(self.inner, NativeDataset) else super().sort_lengths()

    def get_all_tags(self) -> Sequence[str]:
        return self.inner.get_all_tags()

    @cached_property
    def labels(self) -> dict[str, list[str]]:
        return self.inner.labels

    def describe(self) -> Iterator[tuple[str, Specs]]:
        """By a sequence, as what such datasets declare is often only the base class's guess."""
        if not self._has_begun:
            self._begin()
        if self._latest is None and not self.inner.is_less_than_num_seqs(0):
            raise DataError(f"{self} ({type(self.inner).__name__}) has no sequences.")
        features = (self._latest or self._read(0, None)).features
        yield str(self), {key: KeySpec.like(array, self._classes(key, array)) for key, array in features.items()}

    def _classes(self, key: str, array: NDArray[Any]) -> int | None:
        is_declared = isinstance((self.inner.num_outputs or {}).get(key), tuple | list)
        is_sparse = is_declared and array.dtype.kind in "iu" and self.inner.is_data_sparse(key)
        return self.inner.get_data_dim(key) or None if is_sparse else None

    def _stream(self, part: Shard = WHOLE) -> Stream:
        self._has_begun, count, order = True, None, None
        with suppress(Exception):  # any says that the number is unknown
            if (total := self.inner.num_seqs) is not None and math.isfinite(total):
                count = len(range(part.index, int(total), part.count))
        with suppress(NotImplementedError):
            if (numbers := self.inner.get_current_seq_order()) is not None:
                order = np.asarray(numbers, np.int64)[part.index :: part.count]
        return Stream(self._seqs(part), count, order)

    def _seqs(self, part: Shard) -> Iterator[Seq]:
        """Other shards' sequences are loaded too, since a dataset may count on being asked for each."""
        number, keys = 0, None
        while self.inner.is_less_than_num_seqs(number):
            seq = self._read(number, keys)
            keys = keys or list(seq.features)
            if number % part.count == part.index:
                yield seq
            number += 1

    def _read(self, number: int, keys: list[str] | None) -> Seq:
        inner = self.inner
        inner.load_seqs(number, number + 1)
        features = {key: np.asarray(inner.get_data(number, key)) for key in keys or inner.get_data_keys()}
        progress = inner.get_complete_frac(number, allow_only_lr_suitable=True)
        self._latest = Seq("", dict(features))
        return Seq(str(inner.get_tag(number)), features, progress)

    def _checked(self, seqs: Iterator[Seq], tags: Sequence[str]) -> Iterator[Seq]:
        for tag in tags:
            if (seq := next(seqs, None)) is None or seq.tag != tag:
                raise DataError(
                    f"{self} was asked for the sequence {tag!r}, but gave {seq and seq.tag!r}. Either it lacks that "
                    f"one, or {type(self.inner).__name__}.init_seq_order does not follow its argument seq_list."
                )
            yield seq
