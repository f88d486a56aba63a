"""Which sequences go into which batch. This follows from their lengths alone; nothing is read."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from returnn_runtime.datasets import Selection, Sequences
from returnn_runtime.datasets.ordering import Indices
from returnn_runtime.errors import ConfigError

Limit = float | dict[str, float] | None
"""One number for every key of the dataset, a number for some keys, or no limit."""


@dataclass(frozen=True, kw_only=True)
class BatchLimits:
    """`batch_size` bounds each key's padded frames. Sequences outside the (inclusive) length limits are left out."""

    batch_size: Limit = None
    max_seqs: int | None = None
    min_seq_length: Limit = None
    max_seq_length: Limit = None

    def __post_init__(self) -> None:
        sizes = self.batch_size.values() if isinstance(self.batch_size, dict) else [self.batch_size]
        for key, value in [("max_seqs", self.max_seqs), *(("batch_size", size) for size in sizes)]:
            if value is not None and not (isinstance(value, int | float) and value > 0):
                raise ConfigError(f'config["{key}"] must be a positive number, but is {value!r}.')


@dataclass(frozen=True)
class Batch:
    """Some sequences, not yet read. `progress` is the share of the epoch that is done with them."""

    sequences: Sequences
    indices: Indices
    progress: float

    def __len__(self) -> int:
        return len(self.indices)

    def data(self, key: str) -> NDArray[Any]:
        return self.sequences.gather(key, self.indices)

    def lengths(self, key: str) -> Indices:
        return self.sequences.lengths[key][self.indices]

    def tags(self) -> list[str]:
        return self.sequences.tags(self.indices)


def plan_batches(selection: Selection, limits: BatchLimits) -> list[Batch]:
    """Fill batches greedily, in order. A sequence that exceeds `batch_size` on its own gets a batch to itself."""
    total = len(selection.order)
    lengths = {key: stored[selection.order] for key, stored in selection.sequences.lengths.items()}
    is_kept = np.ones(total, dtype=bool)
    for key, least in _by_key(limits.min_seq_length, lengths):
        is_kept &= lengths[key] >= least
    for key, most in _by_key(limits.max_seq_length, lengths):
        is_kept &= lengths[key] <= most
    # The largest batch that each sequence could be part of.
    room = np.full(total, min(limits.max_seqs or total, total), dtype=np.float64)
    for key, frames in _by_key(limits.batch_size, lengths):
        room = np.minimum(room, np.divide(frames, lengths[key], where=lengths[key] > 0, out=np.full(total, np.inf)))
    places = np.flatnonzero(is_kept)
    indices = selection.order[places]
    return [
        Batch(selection.sequences, indices[start:end], float(np.float32((places[end - 1] + 1) / total)))
        for start, end in _runs(room[places].astype(np.int64))
    ]


def _runs(room: Indices) -> Iterator[tuple[int, int]]:
    """The longest runs in which no member's room is smaller than the run."""
    counts = np.arange(1, len(room) + 1)
    start = 0
    while start < len(room):
        tightest = np.minimum.accumulate(room[start : start + room[start]])
        end = start + max(1, int(np.count_nonzero(tightest >= counts[: len(tightest)])))
        yield start, end
        start = end


def _by_key(limit: Limit, lengths: Mapping[str, Indices]) -> list[tuple[str, float]]:
    if isinstance(limit, dict):
        return [(key, value) for key, value in limit.items() if key in lengths and value is not None]
    return [] if limit is None else [(key, limit) for key in lengths]
