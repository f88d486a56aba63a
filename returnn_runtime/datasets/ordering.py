"""The order of an epoch, as an array of indices that follows from lengths, seed and epoch."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from returnn_runtime.config import call_user
from returnn_runtime.errors import ConfigError

Indices = NDArray[np.int64]
Lengths = Callable[[], NDArray[Any]]
"""Gives the length of every sequence. Only orderings that go by length call it, as that can be costly."""

_COUNT = r"[1-9]\d*"
_SYNTAX = re.compile(
    rf"(?:default|reverse|sorted|sorted_reverse)|default_every_n:(?P<every>{_COUNT})"
    rf"|(?:random|random_sample)(?::(?P<hold>{_COUNT}))?"
    rf"|(?:laplace|sort_bin_shuffle|sort_bin_shuffle_x2)(?::(?P<bins>\.?{_COUNT})(?::(?P<hold_bins>{_COUNT}))?)?"
)


@dataclass(frozen=True)
class Shard:
    """One of `count` readers that divide the data among them."""

    index: int = 0
    count: int = 1

    def __post_init__(self) -> None:
        if not 0 <= self.index < self.count:
            raise ConfigError(f"There is no shard {self.index} among {self.count}: they are counted from 0.")

    def divided(self, part: "Shard") -> "Shard":
        return Shard(self.index * part.count + part.index, self.count * part.count)


WHOLE = Shard()


@dataclass(frozen=True, kw_only=True)
class Ordering:
    """A dataset's options on order. "Epoch" means sub-epoch: `partition_epoch` of them make a full one."""

    seq_ordering: str | Callable[..., str] = "default"
    partition_epoch: int = 1
    repeat_epoch: int = 1
    fixed_random_seed: int | None = None
    random_seed_offset: int = 0

    def __post_init__(self) -> None:
        if min(self.partition_epoch, self.repeat_epoch) != 1:
            raise ConfigError("partition_epoch and repeat_epoch must be at least 1, and only one of them may be more.")

    def full_epoch(self, epoch: int) -> int:
        return (epoch - 1) // self.partition_epoch + 1

    def seed(self, epoch: int, hold: int = 1) -> int:
        """The seed of the full epoch that `epoch` lies in. `hold` full epochs in a row get the same."""
        if self.fixed_random_seed is not None:
            return self.fixed_random_seed
        return (self.full_epoch(epoch) - 1) // hold + 1 + self.random_seed_offset

    def generator(self, epoch: int, hold: int = 1) -> np.random.RandomState:
        return np.random.RandomState(self.seed(epoch, hold))

    def full_order(self, count: int, lengths: Lengths, epoch: int) -> Indices:
        """All sequences, in the order of the full epoch that `epoch` lies in."""
        method = self.seq_ordering if isinstance(self.seq_ordering, str) else call_user(self.seq_ordering, epoch=epoch)
        name, bins, hold = parse_method(method)
        random = self.generator(epoch, hold)
        match name if count else "default":
            case "default":
                return np.arange(count)
            case "default_every_n":
                return np.arange(count - count % int(bins)).reshape(int(bins), -1).T.ravel()
            case "reverse":
                return np.arange(count)[::-1]
            case "sorted" | "sorted_reverse":
                return _ranking(_keys(lengths()), falling=name != "sorted")
            case "random":
                return random.permutation(count)
            case "random_sample":
                return random.randint(0, count, count)
            case "laplace":
                return _laplace(_keys(lengths()), _bin_edges(bins, count), random)
            case _:
                return _shuffled_bins(_keys(lengths()), _bin_edges(bins, count), random, inside=name.endswith("_x2"))

    def part(self, full_order: Indices, epoch: int, shard: Shard = WHOLE) -> Indices:
        """The share of `epoch` in its full epoch, for one shard."""
        piece = Shard((epoch - 1) % self.partition_epoch, self.partition_epoch).divided(shard)
        size, longer = divmod(len(full_order), piece.count)
        start, end = (index * size + min(index, longer) for index in (piece.index, piece.index + 1))
        return np.tile(full_order[start:end], self.repeat_epoch)


def parse_method(method: Any) -> tuple[str, str, int]:
    """The name in a `seq_ordering`, its number of bins as written, and the full epochs for which it keeps a seed."""
    if not isinstance(method, str) or not (match := _SYNTAX.fullmatch(method)):
        raise ConfigError(
            f"seq_ordering {method!r} is not supported. Use default, default_every_n:N, reverse, sorted, "
            "sorted_reverse, random[:K], random_sample[:K], or laplace, sort_bin_shuffle or sort_bin_shuffle_x2 "
            "with [:BINS[:K]] or [:.SIZE[:K]]."
        )
    bins = match["bins"] or match["every"] or "2"
    return method.partition(":")[0], bins, int(match["hold"] or match["hold_bins"] or 1)


def _keys(lengths: NDArray[Any]) -> NDArray[Any]:
    """NumPy sorts 16-bit numbers by radix, several times faster than longer ones."""
    if lengths.dtype.kind not in "iu":
        return lengths
    return lengths.astype(np.int16 if 0 <= lengths.min() <= lengths.max() < 1 << 15 else np.int64, copy=False)


def _ranking(keys: NDArray[Any], *, falling: bool = False) -> Indices:
    return np.argsort(-keys if falling else keys, kind="stable")


def _bin_edges(bins: str, count: int) -> Indices:
    number = max(count // int(bins[1:]), 2) if bins.startswith(".") else int(bins)
    return np.arange(number + 1) * count // number


def _laplace(lengths: NDArray[Any], edges: Indices, random: np.random.RandomState) -> Indices:
    """Shuffled, then rising and falling in length from bin to bin."""
    order = random.permutation(len(lengths))
    for number, piece in enumerate(np.split(order, edges[1:-1])):
        piece[:] = piece[_ranking(lengths[piece], falling=number % 2 == 1)]
    return order


def _shuffled_bins(lengths: NDArray[Any], edges: Indices, random: np.random.RandomState, *, inside: bool) -> Indices:
    """Sorted by length and cut into bins, which come in a random order."""
    order = random.permutation(len(lengths))
    bins = np.split(order[_ranking(lengths[order])], edges[1:-1])
    visited = [bins[number] for number in random.permutation(len(bins))]
    return np.concatenate([random.permutation(piece) for piece in visited] if inside else visited)
