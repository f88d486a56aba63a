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

_COUNT = r"[1-9]\d*"
_SYNTAX = re.compile(
    rf"(?:default|reverse|sorted|sorted_reverse)"
    rf"|(?:random|random_sample)(?::(?P<hold>{_COUNT}))?"
    rf"|(?:laplace|sort_bin_shuffle|sort_bin_shuffle_x2)(?::(?P<bins>\.?{_COUNT})(?::(?P<hold_bins>{_COUNT}))?)?"
)


@dataclass(frozen=True, kw_only=True)
class Ordering:
    """A dataset's options on order. "Epoch" means sub-epoch: `partition_epoch` of them make a full one."""

    seq_ordering: str | Callable[..., str] = "default"
    partition_epoch: int = 1
    repeat_epoch: int = 1
    fixed_random_seed: int | None = None
    random_seed_offset: int = 0

    def __post_init__(self) -> None:
        if isinstance(self.seq_ordering, str):
            _parse(self.seq_ordering)
        if min(self.partition_epoch, self.repeat_epoch) != 1:
            raise ConfigError("partition_epoch and repeat_epoch must be at least 1, and only one of them may be more.")

    def full_epoch(self, epoch: int) -> int:
        return (epoch - 1) // self.partition_epoch + 1

    def generator(self, epoch: int, hold: int = 1) -> np.random.RandomState:
        """The generator of the full epoch that `epoch` lies in. `hold` full epochs in a row get the same."""
        if self.fixed_random_seed is not None:
            return np.random.RandomState(self.fixed_random_seed)
        return np.random.RandomState((self.full_epoch(epoch) - 1) // hold + 1 + self.random_seed_offset)

    def full_order(self, lengths: Indices, epoch: int) -> Indices:
        """All sequences, in the order of the full epoch that `epoch` lies in."""
        method = self.seq_ordering if isinstance(self.seq_ordering, str) else call_user(self.seq_ordering, epoch=epoch)
        name, bins, hold = _parse(method)
        count, random = len(lengths), self.generator(epoch, hold)
        match name if count else "default":
            case "default":
                return np.arange(count)
            case "reverse":
                return np.arange(count)[::-1]
            case "sorted" | "sorted_reverse":
                return np.argsort(lengths if name == "sorted" else -lengths, kind="stable")
            case "random":
                return random.permutation(count)
            case "random_sample":
                return random.randint(0, count, count)
            case "laplace":
                return _laplace(lengths, _bin_edges(bins, count), random)
            case _:
                return _shuffled_bins(lengths, _bin_edges(bins, count), random, inside=name.endswith("_x2"))

    def part(self, full_order: Indices, epoch: int) -> Indices:
        """The share of `epoch` in its full epoch."""
        share = np.array_split(full_order, self.partition_epoch)[(epoch - 1) % self.partition_epoch]
        return np.tile(share, self.repeat_epoch)


def _parse(method: Any) -> tuple[str, str, int]:
    if not isinstance(method, str) or not (match := _SYNTAX.fullmatch(method)):
        raise ConfigError(
            f"seq_ordering {method!r} is not supported. Use default, reverse, sorted, sorted_reverse, random[:K], "
            "random_sample[:K], or laplace, sort_bin_shuffle or sort_bin_shuffle_x2 with [:BINS[:K]] or [:.SIZE[:K]]."
        )
    return method.partition(":")[0], match["bins"] or "2", int(match["hold"] or match["hold_bins"] or 1)


def _bin_edges(bins: str, count: int) -> Indices:
    number = max(count // int(bins[1:]), 2) if bins.startswith(".") else int(bins)
    return np.arange(number + 1) * count // number


def _laplace(lengths: Indices, edges: Indices, random: np.random.RandomState) -> Indices:
    """Shuffled, then rising and falling in length from bin to bin."""
    order = random.permutation(len(lengths))
    for number, piece in enumerate(np.split(order, edges[1:-1])):
        piece[:] = piece[np.argsort(-lengths[piece] if number % 2 else lengths[piece], kind="stable")]
    return order


def _shuffled_bins(lengths: Indices, edges: Indices, random: np.random.RandomState, *, inside: bool) -> Indices:
    """Sorted by length and cut into bins, which come in a random order."""
    order = random.permutation(len(lengths))
    bins = np.split(order[np.argsort(lengths[order], kind="stable")], edges[1:-1])
    visited = [bins[number] for number in random.permutation(len(bins))]
    return np.concatenate([random.permutation(piece) for piece in visited] if inside else visited)
