"""A curriculum: in some epochs, only the shorter sequences."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from returnn_runtime.datasets.ordering import Indices
from returnn_runtime.errors import ConfigError
from returnn_runtime.log import DETAIL, logger
from returnn_runtime.upstream import known_as

_EpochRange = tuple[int | None, int | None]


@known_as("returnn.datasets.meta")
class EpochWiseFilter:
    """`epochs_opts` has `{"max_mean_len": length}` for ranges (first, last) of epochs. None leaves an end open."""

    def __init__(self, epochs_opts: Mapping[_EpochRange, Mapping[str, Any]], debug_msg_prefix: str = "") -> None:
        self.epochs_opts = epochs_opts
        for epochs, options in epochs_opts.items():
            # Older configs have use_new_filter, which names the only kind that there still is.
            unknown = {key for key, value in options.items() if (key, value) != ("use_new_filter", True)}
            if not isinstance(epochs, tuple) or len(epochs) != 2 or unknown - {"max_mean_len"}:
                raise ConfigError(
                    f"epoch_wise_filter has {epochs!r}: {options!r}, but takes (first, last): {{'max_mean_len': N}}."
                )

    @classmethod
    def of(cls, option: "EpochWiseFilter | Mapping[_EpochRange, Any] | None") -> "EpochWiseFilter":
        return option if isinstance(option, EpochWiseFilter) else cls(option or {})

    def apply(self, epoch: int, order: Indices, lengths: NDArray[Any]) -> Indices:
        for (first, last), options in sorted(self.epochs_opts.items(), key=lambda item: [end or 0 for end in item[0]]):
            is_within = (first or 1) <= epoch and (last is None or last == -1 or epoch <= last)
            if is_within and len(order) and (limit := options.get("max_mean_len")):
                shortest = order[np.lexsort((order, lengths[order]))]
                means = np.cumsum(lengths[shortest]) / np.arange(1, len(order) + 1)
                before, order = len(order), order[np.isin(order, shortest[: _count_at(means, limit)])]
                logger.log(DETAIL, "Epoch %d keeps %d of %d sequences, by max_mean_len.", epoch, len(order), before)
        return order


def _count_at(means: NDArray[np.float64], limit: float) -> int:
    """The least count whose mean exceeds `limit`. Among several that equal it, RETURNN's bisection decides."""
    below, up_to = int(np.searchsorted(means, limit, "left")), int(np.searchsorted(means, limit, "right"))
    low, high = 1, len(means) + 1
    while below < up_to and not below < (middle := (low + high) // 2) <= up_to:
        low, high = (middle + 1, high) if middle <= below else (low, middle)
    return middle if below < up_to else below + 1
