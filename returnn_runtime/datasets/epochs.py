"""The two forms of an epoch: a selection, whose lengths are known before anything is read, and a stream."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from returnn_runtime.datasets.ordering import Indices

Features = dict[str, NDArray[Any]]
Window = tuple[Indices, Indices]
"""The start and the length of a slice of each sequence."""

_BLOCK = 64


@dataclass(slots=True)
class Seq:
    """One sequence. `progress` is the share of the epoch that is done with it, if that is known."""

    tag: str
    features: Features
    progress: float | None = None


class Sequences(Protocol):
    """Random access to sequences, many at a time."""

    @property
    def specs(self) -> Mapping[str, Any]:
        """Has an entry for each key."""

    @property
    def lengths(self) -> Mapping[str, Indices]:
        """For each key but those of single values, the length of every sequence."""

    def gather(self, key: str, indices: Indices, window: Window | None = None) -> NDArray[Any]:
        """The chosen sequences as a new array, padded with zeros."""

    def tag_array(self, indices: Indices) -> NDArray[np.str_]: ...


@dataclass(frozen=True)
class Selection:
    """A planned epoch: the indices into `sequences`, in the order in which they are visited."""

    sequences: Sequences
    order: Indices
    corpus_order: Indices | None = None
    """The same sequences as the dataset's `take` numbers them, if it does."""
    own_progress: NDArray[np.float64] | None = None

    @property
    def count(self) -> int:
        return len(self.order)

    def progress_at(self, places: Indices) -> NDArray[np.float64]:
        return (places + 1) / len(self.order) if self.own_progress is None else self.own_progress[places]

    def seqs_at(self, places: Indices) -> list[Seq]:
        indices, lengths = self.order[places], self.sequences.lengths
        tags = self.sequences.tag_array(indices).tolist()
        seqs = [Seq(tag, {}, share) for tag, share in zip(tags, self.progress_at(places).tolist(), strict=True)]
        for key in self.sequences.specs:
            padded = self.sequences.gather(key, indices)
            cuts: Iterable[Any] = map(slice, lengths[key][indices].tolist()) if key in lengths else [...] * len(seqs)
            for slot, (seq, cut) in enumerate(zip(seqs, cuts, strict=True)):
                seq.features[key] = padded[slot, cut].copy()
        return seqs

    def __iter__(self) -> Iterator[Seq]:
        for start in range(0, self.count, _BLOCK):
            yield from self.seqs_at(np.arange(start, min(start + _BLOCK, self.count)))


@dataclass(frozen=True)
class Stream:
    """An epoch that must be read to be known, once and from its start."""

    seqs: Iterable[Seq]
    count: int | None = None
    corpus_order: Indices | None = None

    @classmethod
    def over(cls, order: Indices, read: Callable[[int], Seq]) -> Self:
        # Not `map`, whose end a StopIteration from a user's code would pass for.
        return cls((read(int(number)) for number in order), len(order), order)

    def __iter__(self) -> Iterator[Seq]:
        for done, seq in enumerate(self.seqs, 1):
            if seq.progress is None and self.count:
                seq.progress = min(done / self.count, 1.0)
            yield seq


Epoch = Selection | Stream


def never_falling(seqs: Iterable[Seq]) -> Iterator[Seq]:
    """`seqs` from several sources, each with the highest progress so far."""
    highest = 0.0
    for seq in seqs:
        if seq.progress is not None:
            seq.progress = highest = max(highest, seq.progress)
        yield seq


def tag_array(tags: Sequence[str] | NDArray[Any]) -> NDArray[np.str_]:
    return np.asarray(tags, dtype=np.str_)
