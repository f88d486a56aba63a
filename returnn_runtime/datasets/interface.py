"""RETURNN's way through a dataset, one sequence at a time. Users' own datasets are written against it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from returnn_runtime.datasets.base import DatasetBase
from returnn_runtime.datasets.numbers_dict import NumbersDict
from returnn_runtime.datasets.ordering import WHOLE, Shard
from returnn_runtime.datasets.tag_files import read_tag_lists
from returnn_runtime.errors import ConfigError
from returnn_runtime.upstream import known_as
from returnn_runtime.vocabulary import Vocabulary

Order = Sequence[int] | NDArray[np.int64]
OptionalNotImplementedError = NotImplementedError
"""What a dataset raises for a method that it need not have."""


@known_as("returnn.datasets.basic")
class Dataset(DatasetBase):
    """A subclass sets `num_outputs`, and defines `init_seq_order`, `num_seqs` and `get_data`."""

    window = 1
    epoch: int | None = None

    def __init__(self, name: str | None = None, **options: Any) -> None:
        super().__init__(name, **options)
        self._num_seqs: int | None = 0
        self.part_left_to_reader: Shard = WHOLE
        if type(self).supports_sharding is Dataset.supports_sharding:
            self.part_left_to_reader, self.context = self.context.part, self.context.undivided()

    @cached_property
    def num_outputs(self) -> dict[str, Any]:
        """For each key, the number of classes or features, and of axes."""
        return {}

    @cached_property
    def num_inputs(self) -> int:
        return int(self.num_outputs["data"][0]) if "data" in (self.num_outputs or ()) else 0

    @cached_property
    def labels(self) -> dict[str, list[str]]:
        return {}

    # An epoch

    def initialize(self) -> None:
        self.init_seq_order()

    def init_seq_order(
        self, epoch: int | None = None, seq_list: Sequence[str] | None = None, seq_order: Order | None = None
    ) -> bool:
        self.epoch = epoch
        return False

    def finish_epoch(self, *, free_resources: bool = False) -> None:
        self.epoch = None

    def get_seq_order_for_epoch(
        self, epoch: int | None, num_seqs: int, get_seq_len: Callable[[int], Any] | None = None
    ) -> list[int]:
        def lengths() -> NDArray[Any]:
            if get_seq_len is None:
                raise NotImplementedError(f"{self} knows no lengths, which seq_ordering {self.seq_ordering!r} needs.")
            return np.array(list(map(get_seq_len, range(int(num_seqs)))))

        return [] if epoch is None else list(self.arrange(epoch, int(num_seqs), lengths).tolist())

    def get_current_seq_order(self) -> Order:
        raise NotImplementedError(f"{self} ({type(self).__name__}) does not number its sequences.")

    def get_corpus_seq_idx(self, seq_idx: int) -> int:
        return int(self.get_current_seq_order()[seq_idx])

    def have_corpus_seq_idx(self) -> bool:
        return False

    def supports_sharding(self) -> bool:
        return False

    def supports_seq_order_sorting(self) -> bool:
        return False

    @property
    def num_seqs(self) -> int:
        raise NotImplementedError(f"{self} ({type(self).__name__}) does not know how many sequences the epoch has.")

    @property
    def estimated_num_seqs(self) -> int | None:
        try:
            return self.num_seqs
        except Exception:  # any says that the number is unknown
            return self._estimated_num_seqs

    def get_total_num_seqs(self, *, fast: bool = False) -> int:
        return len(self.get_all_tags())

    def is_less_than_num_seqs(self, n: int) -> bool:
        return n < self.num_seqs

    def have_seqs(self) -> bool:
        return self.get_total_num_seqs() > 0 if self.epoch is None else self.is_less_than_num_seqs(0)

    def len_info(self, *, fast: bool = False) -> str:
        total: int | str = "unknown"
        with suppress(NotImplementedError, ConfigError):
            total = self.get_total_num_seqs(fast=fast)
        return f"{type(self).__name__}, sequences: {total}"

    # A sequence

    def load_seqs(self, start: int, end: int) -> None:
        if start < end and not self.is_cached(start, end):
            self._load_seqs(start, end)

    def is_cached(self, start: int, end: int) -> bool:
        return False

    def _load_seqs(self, start: int, end: int) -> None:
        """Makes these sequences ready for `get_data`. Those before `start` are not asked for again."""

    def get_data(self, seq_idx: int, key: str) -> NDArray[Any]:
        if type(self).get_input_data is Dataset.get_input_data:
            raise NotImplementedError(f"{type(self).__name__} must define get_data.")
        return self.get_input_data(seq_idx) if key == "data" else self.get_targets(key, seq_idx)

    def get_input_data(self, sorted_seq_idx: int) -> NDArray[Any]:
        return self.get_data(sorted_seq_idx, "data")

    def get_targets(self, target: str, sorted_seq_idx: int) -> NDArray[Any]:
        return self.get_data(sorted_seq_idx, target)

    def get_seq_length(self, seq_idx: int) -> NumbersDict:
        return NumbersDict({key: (*self.get_data(seq_idx, key).shape, 1)[0] for key in self.get_data_keys()})

    def get_tag(self, sorted_seq_idx: int) -> str:
        return f"seq-{sorted_seq_idx}"

    def get_complete_frac(self, sorted_seq_idx: int, *, allow_only_lr_suitable: bool = False) -> float | None:
        """The share of the epoch that is done with this sequence. Unless it must suit a schedule, it may be a guess."""
        try:
            return min((sorted_seq_idx + 1) / self.num_seqs, 1.0)
        except Exception:
            guess = max(self._estimated_num_seqs or 0, sorted_seq_idx + 2)
            return None if allow_only_lr_suitable else (sorted_seq_idx + 1) / guess

    # The keys

    def get_data_keys(self) -> list[str]:
        return ["data", *self.get_target_list()]

    def get_target_list(self) -> list[str]:
        return ["classes"]

    def get_data_dim(self, key: str) -> int:
        return int(self.num_outputs[key][0]) if key in self.num_outputs else 1

    def is_data_sparse(self, key: str) -> bool:
        return bool(self.num_outputs[key][1] <= 1) if key in self.num_outputs else key != "data"

    def get_data_dtype(self, key: str) -> str:
        return "int32" if self.is_data_sparse(key) else "float32"

    def get_data_shape(self, key: str) -> list[int | None]:
        """The shape of a sequence, without its first axis."""
        axes = self.num_outputs[key][1] if key in self.num_outputs else 2
        return [] if self.is_data_sparse(key) else [*[None] * (axes - 2), self.get_data_dim(key)]

    def can_serialize_data(self, key: str) -> bool:
        return len(self.labels.get(key) or ()) > 1

    def serialize_data(self, key: str, data: NDArray[Any]) -> str:
        """The labels of the ids in `data`, as text."""
        return Vocabulary.create_vocab_from_labels(self.labels[key]).get_seq_labels(np.ravel(data))

    # What subclasses written for RETURNN call

    _load_seq_list_file = staticmethod(lambda filename, **_: read_tag_lists(filename))
    _num_shards = property(lambda self: self.context.part.count)
    _shard_index = property(lambda self: self.context.part.index)

    def _get_random_seed_for_epoch(self, epoch: int | None, num_epochs_fixed: int = 1) -> int:
        return self.ordering.seed(epoch or 1, num_epochs_fixed)
