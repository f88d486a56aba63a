"""The mean and deviation of more frames than fit in memory."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from returnn_runtime.formats.text_output import write_lines


class Moments:
    """For each feature, in double precision, and exact also where the mean dwarfs the deviation."""

    def __init__(self) -> None:
        self.sequences = self.frames = 0
        self.mean: Any = 0.0
        self.min: Any = np.inf
        self.max: Any = -np.inf
        self._squares: Any = 0.0

    def add(self, frames: NDArray[Any]) -> None:
        if not len(frames):
            return
        frames, total = frames.astype(np.float64), self.frames + len(frames)
        step = frames.mean(axis=0) - self.mean
        self._squares += len(frames) * (frames.var(axis=0) + step**2 * self.frames / total)
        self.mean += step * len(frames) / total
        self.min, self.max = np.minimum(self.min, frames.min(axis=0)), np.maximum(self.max, frames.max(axis=0))
        self.sequences, self.frames = self.sequences + 1, total

    @property
    def by_name(self) -> dict[str, NDArray[np.float64]]:
        values = {"mean": self.mean, "std_dev": np.sqrt(self._squares / self.frames), "min": self.min, "max": self.max}
        return {name: np.ravel(value) for name, value in values.items()}

    def save(self, prefix: str) -> None:
        for name, values in self.by_name.items():
            write_lines(f"{prefix}.{name}.txt", (f"{value:.18e}" for value in values))
        counts = [f'"num_seqs": {self.sequences},', f'"total_data_len": {self.frames},']
        write_lines(f"{prefix}.info.txt", ["{", *counts, "}"])
