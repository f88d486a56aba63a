"""The rates and scores of a training so far, kept in step with the learning-rate file."""

import os
from collections.abc import Mapping
from typing import Any

from returnn_runtime.formats.learning_rates import META_PREFIX, read_learning_rates, write_learning_rates

__all__ = ["History"]


class History:
    """Without a `path`, nothing is kept beyond this process."""

    def __init__(self, path: str | None) -> None:
        self.path = path
        self.epochs = read_learning_rates(path) if path and os.path.exists(path) else {}

    def has_scores(self, epoch: int, dataset: str) -> bool:
        return epoch in self.epochs and any(key.startswith(f"{dataset}_loss_") for key in self.epochs[epoch].error)

    def record(self, epoch: int, dataset: str, scores: Mapping[str, float], **meta: Any) -> None:
        error = self.epochs[epoch].error
        error.update({f"{dataset}_loss_{name}": score for name, score in scores.items()})
        error.update({META_PREFIX + key: value for key, value in meta.items()})
        if self.path:
            write_learning_rates(self.path, self.epochs)

    def forget_after(self, epoch: int) -> None:
        """Drop the later epochs that were trained, but whose checkpoints are lost. Rates set in advance stay."""
        self.epochs = {number: data for number, data in self.epochs.items() if number <= epoch or not data.error}
