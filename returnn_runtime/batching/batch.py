"""A batch, before and after it is read."""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from returnn_runtime.datasets import Seq, Sequences
from returnn_runtime.datasets.epochs import Window
from returnn_runtime.datasets.ordering import Indices
from returnn_runtime.datasets.views import Loaded
from returnn_runtime.errors import DataError

PLACE_KEY = "seq_idx"
EVERY_KEY = "*"  # among the keys to read, stands for all that the dataset has


@dataclass(frozen=True)
class Padded:
    """A batch in memory. `lengths` lacks the keys of single values."""

    data: dict[str, Any]
    lengths: dict[str, Indices]
    tags: NDArray[np.str_]
    progress: float | None

    def __len__(self) -> int:
        return len(self.tags)

    def checksum(self, before: int = 0) -> int:
        """Of the tags and lengths. `before` is that of the batches so far."""
        lengths = {key: own.tolist() for key, own in self.lengths.items()}
        return zlib.crc32(ascii((self.tags.tolist(), sorted(lengths.items()))).encode(), before)

    def subset(self, rows: Indices) -> "Padded":
        """Some of the sequences, padded no further than they need."""
        lengths = {key: own[rows] for key, own in self.lengths.items()}
        data = {
            key: array[rows, : lengths[key].max()] if key in lengths else array[rows]
            for key, array in self.data.items()
        }
        return Padded(data, lengths, self.tags[rows], self.progress)


@dataclass(slots=True)
class Piece:
    """A sequence or a chunk of it, with the sequence's number in the epoch."""

    number: int
    seq: Seq
    lengths: dict[str, int]


@dataclass(frozen=True)
class Batch:
    """Some sequences, or chunks of them. `progress` is the share of the epoch that is done with them, if known."""

    sequences: Sequences
    indices: Indices
    places: Indices
    """Those of the sequences in the epoch, which can be read under the key `seq_idx`."""
    progress: float | None
    windows: Mapping[str, Window] = field(default_factory=dict)

    @classmethod
    def of(cls, pieces: Sequence[Piece]) -> Self:
        seqs, places = [piece.seq for piece in pieces], np.array([piece.number for piece in pieces], np.int64)
        shares = [seq.progress for seq in seqs if seq.progress is not None]
        return cls(Loaded(seqs), np.arange(len(seqs)), places, float(np.float32(max(shares))) if shares else None)

    def __len__(self) -> int:
        return len(self.indices)

    def data(self, key: str) -> NDArray[Any]:
        if key not in self.sequences.specs:
            if key == PLACE_KEY:
                return self.places.copy()
            raise DataError(f"Sequence {self.tags()[0]!r} has no key {key!r}. It has {list(self.sequences.specs)}.")
        return self.sequences.gather(key, self.indices, self.windows.get(key))

    def lengths(self, key: str) -> Indices:
        return self.windows[key][1] if key in self.windows else self.sequences.lengths[key][self.indices]

    def tags(self) -> list[str]:
        return list(self.sequences.tag_array(self.indices).tolist())

    def read(self, keys: Iterable[str] | None = None) -> Padded:
        """The arrays of `keys`, by default of all."""
        groups = [
            self.sequences.specs if key == EVERY_KEY else [key] for key in ([EVERY_KEY] if keys is None else keys)
        ]
        data = {key: self.data(key) for group in groups for key in group}
        lengths = {key: self.lengths(key) for key in data if key in self.sequences.lengths}
        return Padded(data, lengths, self.sequences.tag_array(self.indices), self.progress)
