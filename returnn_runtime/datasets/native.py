"""The base of the bundled datasets. They give whole epochs; RETURNN's way of walking one follows from that."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from returnn_runtime.datasets.cursor import Cursor
from returnn_runtime.datasets.custom import DatasetSeq
from returnn_runtime.datasets.epochs import Epoch
from returnn_runtime.datasets.interface import Dataset, Order
from returnn_runtime.datasets.ordering import Indices, parse_method
from returnn_runtime.datasets.specs import Specs
from returnn_runtime.errors import ConfigError, DataError

Picker = Callable[[int, Indices], Epoch]
"""Gives, for an epoch, the sequences at some places in a list of tags."""


class NativeDataset(Dataset):
    """A subclass defines `describe`, and either `select`, or `get_all_tags`, `sort_lengths` and `take`."""

    own_orderings: ClassVar[tuple[str, ...]] = ()
    is_planned = False
    """Whether its epochs are `Selection`s, which any thread can read without running a user's code."""

    def __init__(self, name: str | None = None, **options: Any) -> None:
        super().__init__(name, **options)
        if isinstance(self.seq_ordering, str) and self.seq_ordering not in self.own_orderings:
            parse_method(self.seq_ordering)
        self._cursor: Cursor | None = None

    def select(self, epoch: int) -> Epoch:
        """The sequences of `epoch`, counted from 1. They can be read until the next call."""
        return self.take(epoch, self.order(epoch))

    def order(self, epoch: int) -> Indices:
        count = self.get_total_num_seqs()
        if type(self).get_seq_order_for_epoch is Dataset.get_seq_order_for_epoch:
            return self.arrange(epoch, count, self.sort_lengths)
        return np.asarray(self.get_seq_order_for_epoch(epoch, count, self.sort_lengths().__getitem__), np.int64)

    def take(self, epoch: int, order: Indices) -> Epoch:
        """The sequences with these numbers, drawn as in `epoch` where anything is random."""
        raise ConfigError(f"{self} ({type(self).__name__}) can only be read in its own order.")

    def sort_lengths(self) -> NDArray[Any]:
        """What orderings go by, for each sequence. It need not be exact."""
        raise ConfigError(
            f"{self} ({type(self).__name__}) does not know its lengths beforehand, so it cannot be ordered by them. "
            'Choose a seq_ordering such as "default" or "random".'
        )

    def describe(self) -> Iterator[tuple[str, Specs]]:
        """Each file or part with the keys that it gives, for checks before the first epoch."""
        raise NotImplementedError

    @cached_property
    def specs(self) -> Specs:
        return dict(reversed([item for _, specs in self.describe() for item in reversed(list(specs.items()))]))

    def picker(self, tags: Sequence[str], needed: NDArray[np.bool_] | None = None) -> Picker:
        """Finds `tags` once, for many epochs. Those that are not `needed` may be missing, until they are picked."""
        places = self._locate(tags)

        def require(rows: Indices) -> Indices:
            if (missing := rows[places[rows] < 0]).size:
                files = ", ".join(dict.fromkeys(name for name, _ in self.describe()))
                raise DataError(
                    f"{self} ({files:.300}) lacks {len(missing)} of the {len(rows)} sequences asked of it, "
                    f"such as {tags[missing[0]]!r}. Its own tags are like {next(iter(self.get_all_tags()), None)!r}."
                )
            return places[rows]

        require(np.arange(len(tags)) if needed is None else np.flatnonzero(needed))
        return lambda epoch, rows: self.take(epoch, require(rows))

    def _locate(self, tags: Sequence[str]) -> Indices:
        try:
            places = {tag: place for place, tag in enumerate(self.get_all_tags())}
        except NotImplementedError as error:
            raise ConfigError(f"{error} So its sequences cannot be found by tag.") from None
        return np.array([places.get(tag, -1) for tag in tags], np.int64)

    # RETURNN's interface

    def initialize(self) -> None:
        """The dataset is ready once it is made."""

    def init_seq_order(
        self, epoch: int | None = None, seq_list: Sequence[str] | None = None, seq_order: Order | None = None
    ) -> bool:
        self.epoch = epoch
        if seq_order is not None:
            self._cursor = Cursor(self.take(epoch or 1, np.asarray(seq_order, np.int64)))
        elif seq_list is not None:
            self._cursor = Cursor(self.picker(seq_list)(epoch or 1, np.arange(len(seq_list))))
        else:
            self._cursor = Cursor(self.select(epoch or 1))
        return True

    def supports_sharding(self) -> bool:
        return True

    def have_corpus_seq_idx(self) -> bool:
        return self._cursor is None or self._cursor.epoch.corpus_order is not None

    def get_current_seq_order(self) -> Order:
        order = self._walk.epoch.corpus_order
        return super().get_current_seq_order() if order is None else order

    @property
    def num_seqs(self) -> int:
        count = self._walk.epoch.count
        return super().num_seqs if count is None else count

    def is_less_than_num_seqs(self, n: int) -> bool:
        return self._walk.has(n)

    def _load_seqs(self, start: int, end: int) -> None:
        self._walk.forget_before(start)

    def _collect_single_seq(self, seq_idx: int) -> DatasetSeq:
        seq = self._walk.at(seq_idx)
        return DatasetSeq(seq_idx, dict(seq.features), seq_tag=seq.tag, complete_frac=seq.progress)

    def _get_seq(self, seq_idx: int) -> DatasetSeq:
        if (seq := self._walk.latest) is None or seq.seq_idx != seq_idx:
            seq = self._walk.latest = self._collect_single_seq(seq_idx)
        return seq

    def get_data(self, seq_idx: int, key: str) -> NDArray[Any]:
        return self._get_seq(seq_idx).features[key]

    def get_tag(self, sorted_seq_idx: int) -> str:
        return self._get_seq(sorted_seq_idx).seq_tag

    def get_complete_frac(self, sorted_seq_idx: int, **options: Any) -> float | None:
        progress = self._walk.at(sorted_seq_idx).progress
        return super().get_complete_frac(sorted_seq_idx, **options) if progress is None else progress

    @cached_property
    def num_outputs(self) -> dict[str, Any]:
        return {key: (spec.dim, len(spec.shape)) for key, spec in self.specs.items()}

    def get_data_keys(self) -> list[str]:
        return list(self.specs)

    def get_target_list(self) -> list[str]:
        return [key for key in self.specs if key != "data"]

    def is_data_sparse(self, key: str) -> bool:
        return self.specs[key].is_sparse

    def get_data_dtype(self, key: str) -> str:
        return self.specs[key].dtype

    def get_data_shape(self, key: str) -> list[int | None]:
        return list(self.specs[key].shape[1:])

    @property
    def _walk(self) -> Cursor:
        if self._cursor is None:
            self._cursor = Cursor(self.select(self.epoch or 1))
        return self._cursor
