"""Which checkpoints are worth keeping: the config's `cleanup_old_models`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from returnn_runtime.config import read_options
from returnn_runtime.errors import ConfigError
from returnn_runtime.formats.learning_rates import EpochData

__all__ = ["KeepPolicy"]

_WHERE = 'config["cleanup_old_models"]'


@dataclass(frozen=True, kw_only=True)
class KeepPolicy:
    """Keeps the last epochs, the best by every score, and those in `keep` or else a sparse row of round numbers."""

    keep_last_n: int = 2
    keep_best_n: int = 4
    keep: list[int] | None = None

    def __post_init__(self) -> None:
        if self.keep_last_n < 1 or self.keep_best_n < 0:
            raise ConfigError(f"{_WHERE}: keep_last_n must be at least 1, and keep_best_n at least 0.")
        if not all(hasattr(epoch, "__index__") for epoch in self.keep or ()):
            raise ConfigError(f'{_WHERE}["keep"] must hold epoch numbers, but is {self.keep}.')

    @classmethod
    def from_option(cls, value: bool | Mapping[str, Any]) -> "KeepPolicy":
        return read_options(cls, value if isinstance(value, Mapping) else {}, _WHERE)

    def dispensable(self, stored: Sequence[int], history: Mapping[int, EpochData]) -> list[int]:
        """Those of the `stored` epochs (in order) that may go. One without scores might be the best, and stays."""
        if len(stored) <= max(self.keep_last_n, self.keep_best_n):
            return []
        scores = {epoch: history[epoch].scores for epoch in stored if epoch in history and history[epoch].scores}
        kept = {*stored[-self.keep_last_n :], *(round_epochs(stored[-1]) if self.keep is None else self.keep)}
        for key in {key for entry in scores.values() for key in entry}:
            values = {epoch: entry[key] for epoch, entry in scores.items() if not math.isnan(entry.get(key, math.nan))}
            if len(set(values.values())) > 1:
                kept.update(sorted(values, key=values.__getitem__)[: self.keep_best_n])
        return [epoch for epoch in scores if epoch not in kept]


def round_epochs(last: int) -> set[int]:
    """Multiples of one number and doublings of another, both growing with the length of the training."""
    tiers = [(10, 4, 5), (50, 20, 5), (100, 40, 10), (last, 80 << (last // 240).bit_length(), 20)]
    every, doubled = next((every, doubled) for up_to, every, doubled in tiers if last <= up_to)
    return {*range(every, last + 1, every), *(doubled << power for power in range(last.bit_length()))}
