"""The usual base of users' own datasets: it asks for one sequence at a time, and keeps those in use."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from returnn_runtime.datasets.epochs import Features
from returnn_runtime.datasets.interface import Dataset, Order
from returnn_runtime.datasets.numbers_dict import NumbersDict
from returnn_runtime.errors import DataError
from returnn_runtime.tensor.raw import dtype_name
from returnn_runtime.upstream import known_as


@known_as("returnn.datasets.basic")
class DatasetSeq:
    """`features` has an array for each key. A bare array is `data`, and bare `targets` are `classes`."""

    def __init__(
        self,
        seq_idx: int,
        features: Features | NDArray[Any],
        *,
        targets: Features | NDArray[Any] | None = None,
        seq_tag: str | None = None,
        complete_frac: float | None = None,
    ) -> None:
        self.seq_idx, self.seq_tag, self.complete_frac = int(seq_idx), seq_tag or f"seq-{seq_idx}", complete_frac
        self.features = features if isinstance(features, dict) else {"data": features}
        if targets is not None:
            self.features = self.features | (targets if isinstance(targets, dict) else {"classes": targets})
        for key, value in self.features.items():
            if not isinstance(value, np.ndarray):
                raise DataError(f"Sequence {self.seq_tag!r} must have a NumPy array under {key!r}, not {value!r:.60}.")

    @property
    def num_frames(self) -> NumbersDict:
        return NumbersDict({key: (*value.shape, 1)[0] for key, value in self.features.items()})

    def get_data(self, key: str) -> NDArray[Any]:
        return self.features[key]

    def get_data_keys(self) -> list[str]:
        return list(self.features)


@known_as("returnn.datasets.cached2")
class CachedDataset2(Dataset):
    """A subclass defines `_collect_single_seq`, and sets `_num_seqs` in `init_seq_order` if it knows that number."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.added_data: list[DatasetSeq] = []
        self.expected_load_seq_start = 0
        self.reached_final_seq = False

    def _collect_single_seq(self, seq_idx: int) -> DatasetSeq | None:
        """Called with rising numbers. None ends the epoch."""
        raise NotImplementedError(f"{type(self).__name__} must define _collect_single_seq.")

    def init_seq_order(
        self, epoch: int | None = None, seq_list: Sequence[str] | None = None, seq_order: Order | None = None
    ) -> bool:
        self.epoch, self._num_seqs = epoch, None
        self.added_data, self.expected_load_seq_start, self.reached_final_seq = [], 0, False
        return True

    @property
    def num_seqs(self) -> int:
        if self._num_seqs is None and self.epoch is not None:
            return super().num_seqs
        return self._num_seqs or 0

    def is_less_than_num_seqs(self, n: int) -> bool:
        try:
            return n < self.num_seqs
        except Exception:  # any says that the number is unknown
            if n >= self.expected_load_seq_start:
                self._load_seqs(self.expected_load_seq_start, n + 1)
            return n < self.expected_load_seq_start or self._get_seq(n) is not None

    def _load_seqs(self, start: int, end: int) -> None:
        if start < self.expected_load_seq_start:
            raise RuntimeError(f"{self}: sequence {start} has been let go. Call init_seq_order to begin again.")
        first_new = max(start, self.added_data[-1].seq_idx + 1) if self.added_data else start
        if start > self.expected_load_seq_start:
            self.added_data = [seq for seq in self.added_data if seq.seq_idx >= start]
            self.expected_load_seq_start = start
        for number in () if self.reached_final_seq else range(first_new, end):
            if (seq := self._collect_single_seq(seq_idx=number)) is None:
                self.reached_final_seq = True
                self._num_seqs = number if self._num_seqs is None else self._num_seqs
                return
            if seq.seq_idx != number:
                raise DataError(
                    f"{self}: asked for sequence {number}, it gave a DatasetSeq with seq_idx {seq.seq_idx}."
                )
            self.added_data.append(seq)

    def _get_seq(self, seq_idx: int) -> DatasetSeq | None:
        place = seq_idx - self.added_data[0].seq_idx if self.added_data else -1
        return self.added_data[place] if 0 <= place < len(self.added_data) else None

    def get_data(self, seq_idx: int, key: str) -> NDArray[Any]:
        return self._loaded(seq_idx).features[key]

    def get_tag(self, sorted_seq_idx: int) -> str:
        return self._loaded(sorted_seq_idx).seq_tag

    def get_complete_frac(self, sorted_seq_idx: int, **options: Any) -> float | None:
        if (seq := self._get_seq(sorted_seq_idx)) and seq.complete_frac is not None:
            return seq.complete_frac
        return super().get_complete_frac(sorted_seq_idx, **options)

    def get_data_keys(self) -> list[str]:
        return sorted(self._any_seq().features)

    def get_target_list(self) -> list[str]:
        return [key for key in self.get_data_keys() if key != "data"]

    def get_data_dtype(self, key: str) -> str:
        return dtype_name(self._any_seq().features[key])

    def is_data_sparse(self, key: str) -> bool:
        return super().is_data_sparse(key) if key in self.num_outputs else self._any_seq().features[key].ndim == 1

    def get_data_dim(self, key: str) -> int:
        if key in self.num_outputs or self.is_data_sparse(key):
            return super().get_data_dim(key)
        return int(self._any_seq().features[key].shape[-1])

    def _any_seq(self) -> DatasetSeq:
        return self.added_data[0] if self.added_data else self._loaded(self.expected_load_seq_start)

    def _loaded(self, seq_idx: int) -> DatasetSeq:
        if (seq := self._get_seq(seq_idx)) is None:
            self._load_seqs(min(self.expected_load_seq_start, seq_idx), seq_idx + 1)
            if (seq := self._get_seq(seq_idx)) is None:
                raise DataError(f"{self} has no sequence {seq_idx} in epoch {self.epoch}.")
        return seq
