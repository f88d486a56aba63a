"""The options that turn an epoch into batches."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from returnn_runtime.errors import ConfigError

Limit = float | dict[str, float] | None
"""One number for every key of the dataset, a number for some keys, or no limit."""


class Chunks(NamedTuple):
    size: int
    step: int
    least: int


@dataclass(frozen=True, kw_only=True)
class BatchLimits:
    """Applied in this order: the (inclusive) length limits, `chunking`, and `batch_size` for each key's padded frames.

    `batch_size` and `max_seqs` may be functions of `epoch`, `epoch_continuous` and `seq_idx`. `torch_batching` replaces
    both. `online_shuffle_batches` then shuffles that many batches at a time.

    `random_chunk_start` begins each sequence's chunks within its first step. `drop_last` leaves out the last batch.
    """

    batch_size: Limit | Callable[..., Any] = None
    max_seqs: int | Callable[..., Any] | None = None
    min_seq_length: Limit = None
    max_seq_length: Limit = None
    chunking: Any = None
    min_chunk_size: Limit = None
    torch_batching: Any = None
    online_shuffle_batches: int | Mapping[str, int] = 0
    random_chunk_start: bool = False
    drop_last: bool = False

    def __post_init__(self) -> None:
        for key in ("batch_size", "max_seqs"):
            if not callable(value := getattr(self, key)):
                require_positive(key, value)
        self._size_and_step, self.shuffling  # noqa: B018  # checks the options

    @property
    def needs_sequences(self) -> bool:
        """Whether the batches depend on more than lengths, so that they cannot be planned."""
        is_scripted = callable(self.batch_size) or callable(self.max_seqs) or self.torch_batching is not None
        return is_scripted or self.random_chunk_start

    @property
    def shuffling(self) -> tuple[int, int | None]:
        """How many batches are shuffled at a time, and the seed if one is given."""
        option = self.online_shuffle_batches
        if not isinstance(option, Mapping):
            option = {"buffer_size": option}
        if option.keys() - {"seed"} != {"buffer_size"} or option["buffer_size"] < 0:
            raise ConfigError('config["online_shuffle_batches"] must be a count, or a dict of buffer_size and seed.')
        return option["buffer_size"], option.get("seed")

    def chunks(self, keys: Collection[str]) -> dict[str, Chunks]:
        """How each of `keys` is cut. The others are repeated with every chunk."""
        size, step = self._size_and_step
        if isinstance(size, Mapping) and (unknown := size.keys() - keys):
            raise ConfigError(
                f'config["chunking"] names {min(unknown)!r}, but the keys with a length are {list(keys)}.'
            )
        steps, least = by_key(step, keys), by_key(self.min_chunk_size, keys)
        return {key: Chunks(int(n), int(steps[key]), int(least.get(key, 0))) for key, n in by_key(size, keys).items()}

    @cached_property
    def _size_and_step(self) -> tuple[Limit, Limit]:
        option = self.chunking
        if isinstance(option, str) and option.replace(":", "", 1).isdecimal():
            option = tuple(map(int, option.split(":")))
        size, step = (*option, None)[:2] if isinstance(option, tuple | list) and option else (option, None)
        if not size:
            return None, None
        sides = [size, step or size]
        if not all(isinstance(side, int | dict) for side in sides) or len({_keys_of(side) for side in sides}) > 1:
            raise ConfigError(
                f'config["chunking"] is {self.chunking!r}, but must be "SIZE:STEP", or (size, step) as two whole '
                "numbers or two dicts with the same keys."
            )
        for side in sides:
            require_positive("chunking", side)
        return size, step or size


def by_key(limit: Any, keys: Collection[str]) -> dict[str, float]:
    if isinstance(limit, Mapping):
        return {key: value for key, value in limit.items() if key in keys and value is not None}
    return {} if limit is None else dict.fromkeys(keys, limit)


def require_positive(key: str, limit: Any) -> None:
    for value in limit.values() if isinstance(limit, Mapping) else [limit]:
        if value is not None and not (hasattr(value, "__float__") and value > 0):
            raise ConfigError(f'config["{key}"] must be a positive number, but is {value!r}.')


def _keys_of(side: Any) -> frozenset[str]:
    return frozenset(side if isinstance(side, dict) else ())
