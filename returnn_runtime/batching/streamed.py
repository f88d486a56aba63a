"""Batches of an epoch that is read one sequence at a time. For a selection they equal the planned ones."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from returnn_runtime.batching.batch import Batch, Piece
from returnn_runtime.batching.limits import BatchLimits, by_key, require_positive
from returnn_runtime.batching.plan import chunk_count, uneven_chunks
from returnn_runtime.batching.replacements import replacement_batches
from returnn_runtime.config import call_user
from returnn_runtime.datasets import Seq


@dataclass
class Tally:
    """The sequences that have been read, and those among them that are outside the length limits."""

    total: int = 0
    left_out: int = 0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.total + other.total, self.left_out + other.left_out)


def stream_batches(
    seqs: Iterable[Seq], limits: BatchLimits, epoch: int = 1, *, tally: Tally | None = None
) -> Iterator[Batch]:
    """The batches of `seqs`, which may be an epoch of either form."""
    pieces = _pieces(seqs, limits, tally or Tally())
    if limits.torch_batching is None:
        return map(Batch.of, _greedy(pieces, limits, epoch))
    return map(Batch.of, replacement_batches(limits.torch_batching, pieces, epoch, getattr(seqs, "count", None)))


def _pieces(seqs: Iterable[Seq], limits: BatchLimits, tally: Tally) -> Iterator[Piece]:
    """The sequences within the length limits, cut into chunks."""
    for number, seq in enumerate(seqs):
        lengths = {key: len(array) for key, array in seq.features.items() if array.ndim}
        if not number:
            least, most = (by_key(limit, lengths).items() for limit in (limits.min_seq_length, limits.max_seq_length))
            chunking = limits.chunks(lengths)
        tally.total += 1
        if (least and any(lengths[key] < bound for key, bound in least)) or (
            most and any(lengths[key] > bound for key, bound in most)
        ):
            tally.left_out += 1
        elif not chunking:
            yield Piece(number, seq, lengths)
        else:
            share = np.random.random() if limits.random_chunk_start else 0
            rest = {key: seq.features[key][int(share * chunks.step) :] for key, chunks in chunking.items()}
            counts = {key: int(chunk_count(len(rest[key]), chunks)) for key, chunks in chunking.items()}
            if len(set(counts.values())) > 1:
                raise uneven_chunks(seq.tag, counts)
            for chunk in range(max(counts.values())):
                cut = {key: rest[key][chunk * step :][:size] for key, (size, step, _) in chunking.items()}
                own = lengths | {key: len(array) for key, array in cut.items()}
                yield Piece(number, Seq(seq.tag, seq.features | cut, seq.progress), own)


def _greedy(pieces: Iterable[Piece], limits: BatchLimits, epoch: int) -> Iterator[list[Piece]]:
    batch: list[Piece] = []
    longest: dict[str, int] = {}
    limits_vary, room = limits.needs_sequences, math.inf
    for piece in pieces:
        is_stale = limits_vary or not batch
        if is_stale:
            most_seqs = _evaluated("max_seqs", limits.max_seqs, piece, epoch) or math.inf
            most_frames = by_key(_evaluated("batch_size", limits.batch_size, piece, epoch), piece.lengths)
        for key, length in piece.lengths.items():
            if length > longest.get(key, 0):
                longest[key], is_stale = length, True
        if is_stale:
            room = _room(longest, most_frames, most_seqs)
        if batch and len(batch) + 1 > room:
            yield batch
            batch, longest = [], dict(piece.lengths)
            room = _room(longest, most_frames, most_seqs)
        batch.append(piece)
    if batch and not limits.drop_last:
        yield batch


def _room(longest: Mapping[str, int], most_frames: Mapping[str, float], most_seqs: float) -> float:
    """How many sequences fit into a batch that is padded to `longest`."""
    return min([most_seqs, *(frames / longest[key] for key, frames in most_frames.items() if longest.get(key))])


def _evaluated(key: str, limit: Any, piece: Piece, epoch: int) -> Any:
    if not callable(limit):
        return limit
    progress = piece.seq.progress
    continuous = None if progress is None else epoch - 1 + float(np.float32(progress))
    value = call_user(limit, epoch=epoch, epoch_continuous=continuous, seq_idx=piece.number)
    require_positive(key, value := None if key == "max_seqs" and value == -1 else value)
    return value
