"""Which sequences of a selection go into which batch. This follows from their lengths alone; nothing is read."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from returnn_runtime.batching.batch import Batch
from returnn_runtime.batching.limits import BatchLimits, Chunks, by_key
from returnn_runtime.datasets import Selection
from returnn_runtime.datasets.epochs import Window
from returnn_runtime.datasets.ordering import Indices
from returnn_runtime.errors import ConfigError, DataError


@dataclass(frozen=True)
class Plan(Sequence[Batch]):
    """The batches of an epoch, as arrays. A piece is a sequence or a chunk of one; a batch is a run of pieces."""

    selection: Selection
    places: Indices
    """For each piece, the place of its sequence in the epoch."""
    windows: Mapping[str, Window]
    bounds: Indices
    """For each batch, its first piece and the one after its last."""
    progress: NDArray[np.float32]
    left_out: int
    """How many sequences are outside the length limits."""

    def __len__(self) -> int:
        return len(self.bounds)

    @overload
    def __getitem__(self, number: int) -> Batch: ...
    @overload
    def __getitem__(self, number: slice) -> "Plan": ...
    def __getitem__(self, number: int | slice) -> "Batch | Plan":
        if isinstance(number, slice):
            return replace(self, bounds=self.bounds[number], progress=self.progress[number])
        run = slice(*self.bounds[number].tolist())
        windows = {key: (starts[run], lengths[run]) for key, (starts, lengths) in self.windows.items()}
        places = self.places[run]
        return Batch(
            self.selection.sequences, self.selection.order[places], places, float(self.progress[number]), windows
        )

    def in_order(self, numbers: Indices) -> "Plan":
        """The batches in another order, in which the progress still rises."""
        return replace(self, bounds=self.bounds[numbers])


def plan_batches(selection: Selection, limits: BatchLimits) -> Plan:
    """Fill batches greedily, in order. A sequence that exceeds `batch_size` on its own gets a batch to itself."""
    if not isinstance(selection, Selection) or limits.needs_sequences:
        raise ConfigError("These batches cannot be planned from lengths. Use stream_batches, or a Loader.")
    lengths = {key: stored[selection.order] for key, stored in selection.sequences.lengths.items()}
    is_kept = np.ones(selection.count, dtype=bool)
    for key, least in by_key(limits.min_seq_length, lengths).items():
        is_kept &= lengths[key] >= least
    for key, most in by_key(limits.max_seq_length, lengths).items():
        is_kept &= lengths[key] <= most
    kept = np.flatnonzero(is_kept)
    places, windows = _chunked(selection, kept, lengths, limits.chunks(lengths))
    room = np.full(len(places), min(by_key(limits.max_seqs, [""]).get("", np.inf), len(places)), dtype=np.float64)
    for key, frames in by_key(limits.batch_size, lengths).items():
        with np.errstate(divide="ignore"):
            np.minimum(room, frames / (windows[key][1] if key in windows else lengths[key][places]), out=room)
    bounds = np.array(list(_runs(room.astype(np.int64))), np.int64).reshape(-1, 2)
    bounds = bounds[:-1] if limits.drop_last else bounds
    progress = selection.progress_at(places[bounds[:, 1] - 1]).astype(np.float32)
    return Plan(selection, places, windows, bounds, progress, selection.count - len(kept))


def chunk_count(lengths: Any, chunks: Chunks) -> Any:
    """Chunks start at every step, and count if they are at least `least` long."""
    return np.maximum((lengths - max(chunks.least, 1)) // chunks.step + 1, 0) * (chunks.size >= chunks.least)


def uneven_chunks(tag: str, counts: Mapping[str, int]) -> DataError:
    return DataError(f'config["chunking"] must cut all keys into equally many chunks, but {tag!r} gives {counts}.')


def _chunked(
    selection: Selection, places: Indices, lengths: Mapping[str, Indices], chunking: Mapping[str, Chunks]
) -> tuple[Indices, dict[str, Window]]:
    if not chunking:
        return places, {}
    counts = np.stack([chunk_count(lengths[key][places], chunks) for key, chunks in chunking.items()])
    for odd in np.flatnonzero((counts != counts[0]).any(axis=0)):
        [tag] = selection.sequences.tag_array(selection.order[places[[odd]]]).tolist()
        raise uneven_chunks(tag, dict(zip(chunking, counts[:, odd].tolist(), strict=True)))
    places = np.repeat(places, counts[0])
    numbers = np.arange(len(places)) - np.repeat(np.cumsum(counts[0]) - counts[0], counts[0])
    return places, {
        key: (numbers * chunks.step, np.minimum(lengths[key][places] - numbers * chunks.step, chunks.size))
        for key, chunks in chunking.items()
    }


def _runs(room: Indices) -> Iterator[tuple[int, int]]:
    """The longest runs that no member finds too long. `room` has the largest batch that each could be part of."""
    counts = np.arange(1, len(room) + 1)
    start, reach = 0, 64
    while start < len(room):
        tightest = np.minimum.accumulate(room[start : start + reach])
        size = max(1, int(np.count_nonzero(tightest >= counts[: len(tightest)])))
        if size < reach:
            yield start, start + size
            start += size
        reach = 2 * size
