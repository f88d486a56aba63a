"""Which epochs a training is to leave a checkpoint of, and which it has."""

from __future__ import annotations

import os
import re
from collections.abc import Collection
from dataclasses import dataclass

_CHECKPOINT_NAME = re.compile(r"epoch\.(\d{3,})\.pt")


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What a recipe asks of a training outside the hash."""

    num_epochs: int
    save_interval: int
    keep_epochs: Collection[int] | None
    has_cleanup: bool
    choices: Collection[tuple[str, int]]  # each score and index by which a job takes a checkpoint

    @property
    def saved(self) -> list[int]:
        return [*range(self.save_interval, self.num_epochs, self.save_interval), self.num_epochs]

    @property
    def expected(self) -> list[int]:
        """Those that are there at the end, unless a person deletes some."""
        if not self.has_cleanup:
            return self.saved
        return [epoch for epoch in self.saved if epoch == self.num_epochs or epoch in (self.keep_epochs or ())]


def checkpoint_name(epoch: int) -> str:
    return f"epoch.{epoch:03d}.pt"


def optimizer_name(epoch: int) -> str:
    return f"epoch.{epoch:03d}.opt.pt"


def epoch_of(name: str) -> int | None:
    """None unless it is the name of a checkpoint."""
    match = _CHECKPOINT_NAME.fullmatch(name)
    return int(match[1]) if match else None


def stored_epochs(model_dir: str) -> set[int]:
    return set(filter(None, map(epoch_of, os.listdir(model_dir) if os.path.isdir(model_dir) else ())))


def name_epochs(epochs: list[int]) -> str:
    listed = ", ".join(map(str, epochs[:10])) + (f" and {len(epochs) - 10} more" if epochs[10:] else "")
    return f"epochs {listed}" if epochs[1:] else f"epoch {listed}"
