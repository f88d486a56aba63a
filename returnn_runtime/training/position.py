"""Where a training is."""

from typing import Any, NamedTuple


class Position(NamedTuple):
    """`step` counts batches over all epochs; `progress` is this epoch's share that is done, if that is known."""

    epoch: int
    step: int
    progress: float | None = 0.0

    def keywords(self) -> dict[str, Any]:
        """As the config's functions receive it."""
        continuous = None if self.progress is None else self.epoch - 1 + self.progress
        return {"epoch": self.epoch, "global_train_step": self.step, "epoch_continuous": continuous}
