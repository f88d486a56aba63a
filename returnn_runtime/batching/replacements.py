"""The config's `torch_batching`: buckets, or a user's own batcher, in place of greedy filling."""

import random
from bisect import bisect_left
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from returnn_runtime.batching.batch import Piece
from returnn_runtime.config import call_user, read_options
from returnn_runtime.datasets import Seq
from returnn_runtime.errors import ConfigError

_ABOUT_THE_SEQ = ("seq_tag", "seq_idx", "epoch", "num_seqs", "complete_frac")


@dataclass(frozen=True, kw_only=True)
class _Buckets:
    buckets: list[Sequence[int]]
    """The greatest length of each, and the sequences in a batch. Longer sequences are left out."""
    length_key: str
    random_bucket_prob: float = 0.0
    seed: int | None = None


def replacement_batches(option: Any, pieces: Iterable[Piece], epoch: int, count: int | None) -> Iterator[list[Piece]]:
    if callable(option):
        dicts = _AsDicts(pieces, epoch, count)
        return ([_from_dict(entry) for entry in batch] for batch in option(dicts))
    if not isinstance(option, Mapping) or option.get("class") != "BucketOrderingIterDataPipe":
        raise ConfigError(
            'config["torch_batching"] must be a function, or a dict of class "BucketOrderingIterDataPipe".'
        )
    arguments = {key: value for key, value in option.items() if key != "class"}
    return _bucketed(pieces, read_options(_Buckets, arguments, 'config["torch_batching"]'), epoch)


def for_stage(option: Any, *, train: bool) -> Any:
    """`torch_batching` as `BatchLimits` takes it: a user's function is told whether it serves training."""
    return (lambda dicts: call_user(option, dicts, train=train)) if callable(option) else option


def _bucketed(pieces: Iterable[Piece], options: _Buckets, epoch: int) -> Iterator[list[Piece]]:
    limits, sizes = zip(*sorted(map(tuple, options.buckets)), strict=True)
    draw = random.Random(random.random() if options.seed is None else f"{options.seed} {epoch}")
    buckets: list[list[Piece]] = [[] for _ in limits]
    shares: deque[float | None] = deque()

    def emptied(number: int) -> list[Piece]:
        """With the progress that is next in line, so that it still rises."""
        members, buckets[number] = buckets[number], []
        return [replace(piece, seq=replace(piece.seq, progress=shares.popleft())) for piece in members]

    for piece in pieces:
        if options.length_key not in piece.lengths:
            raise ConfigError(f'config["torch_batching"]["length_key"] must be one of {list(piece.lengths)}.')
        if (number := bisect_left(limits, piece.lengths[options.length_key])) < len(limits):
            number = draw.randrange(number, len(limits)) if draw.random() < options.random_bucket_prob else number
            buckets[number].append(piece)
            shares.append(piece.seq.progress)
            if len(buckets[number]) >= sizes[number]:
                yield emptied(number)
    yield from filter(None, map(emptied, range(len(buckets))))


@dataclass
class _AsDicts:
    """The pieces as RETURNN hands them to a user's batcher."""

    pieces: Iterable[Piece]
    epoch: int
    count: int | None

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for piece in self.pieces:
            seq = piece.seq
            progress = np.float32(-1 if seq.progress is None else seq.progress)
            about = seq.tag, piece.number, self.epoch, self.count or -1, progress
            yield seq.features | dict(zip(_ABOUT_THE_SEQ, map(np.array, about), strict=True))


def _from_dict(entry: Mapping[str, Any]) -> Piece:
    features = {key: np.asarray(value) for key, value in entry.items() if key not in _ABOUT_THE_SEQ}
    progress = float(entry.get("complete_frac", -1))
    seq = Seq(str(entry["seq_tag"]), features, None if progress < 0 else progress)
    return Piece(int(entry.get("seq_idx", -1)), seq, {key: len(array) for key, array in features.items() if array.ndim})
