"""The rates and scores of a training so far, kept in step with the learning-rate file."""

import os
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

from returnn_runtime.errors import DataError
from returnn_runtime.formats.atomic import set_aside
from returnn_runtime.formats.learning_rates import META_PREFIX, EpochData, read_learning_rates, write_learning_rates
from returnn_runtime.log import logger

__all__ = ["History"]

_STATE_VERSION = 1


class History:
    """Without a `path`, no file is read or written."""

    def __init__(self, path: str | None) -> None:
        self.path = path
        self.epochs = read_learning_rates(path) if path and os.path.exists(path) else {}

    @classmethod
    def recover(cls, path: str | None) -> Self:
        """Sets a file aside that is cut short or zeroed. Any other fault may be a slip in an edit, and is raised."""
        try:
            return cls(path)
        except DataError:
            raw = Path(str(path)).read_bytes()
            if b"\0" not in raw and 0 < raw.count(b"{") <= raw.count(b"}"):
                raise
        logger.warning("%s is cut short or overwritten. It is set aside, as *.incomplete.", path)
        set_aside(Path(str(path)))
        return cls(path)

    def state_dict(self) -> dict[str, Any]:
        """The epochs that were trained, as plain data."""
        trained = {epoch: asdict(data) for epoch, data in self.epochs.items() if data.error}
        return {"version": _STATE_VERSION, "epochs": trained}

    def complete_from(self, state: Mapping[str, Any]) -> None:
        """Take each epoch of a `state_dict` that has entries which are missing here."""
        if state["version"] != _STATE_VERSION:
            raise DataError(f"The saved scores have the format {state['version']}. Use a newer Merope.")
        for epoch, data in state["epochs"].items():
            if epoch not in self.epochs or data["error"].keys() - self.epochs[epoch].error.keys():
                self.epochs[epoch] = EpochData(**data)
        self._write()

    def is_trained(self, epoch: int) -> bool:
        """Also true if the step reported no score."""
        data = self.epochs.get(epoch)
        return bool(data and (data.scores or f"{META_PREFIX}epoch_num_train_steps" in data.error))

    def has_scores(self, epoch: int, dataset: str) -> bool:
        return epoch in self.epochs and any(key.startswith(f"{dataset}_loss_") for key in self.epochs[epoch].error)

    def record(
        self, epoch: int, dataset: str, scores: Mapping[str, float], *, is_bare_too: bool = False, **meta: Any
    ) -> None:
        """With `is_bare_too`, each score also stands under its mere name."""
        error = self.epochs[epoch].error
        error.update(scores if is_bare_too else {})
        error.update({f"{dataset}_loss_{name}": score for name, score in scores.items()})
        error.update({META_PREFIX + key: value for key, value in meta.items()})
        self._write()

    def forget_after(self, epoch: int) -> None:
        """Drop the later epochs that were trained, but whose checkpoints are lost. Rates set in advance stay."""
        self.epochs = {number: data for number, data in self.epochs.items() if number <= epoch or not data.error}

    def _write(self) -> None:
        if self.path:
            write_learning_rates(self.path, self.epochs)
