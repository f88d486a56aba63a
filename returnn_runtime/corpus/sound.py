"""The samples of a corpus's segments."""

import math
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from returnn_runtime.audio.decoding import decode
from returnn_runtime.errors import DataError

Samples = NDArray[np.float64]

MAX_OVERHANG = 0.02  # seconds that a segment may reach past the end of its file, as rounded times do
_TIME_STEP = 1e-4  # Bliss files have four decimals


@dataclass(frozen=True)
class Sound:
    """A whole file. `samples` has the axes time and channel."""

    file: str
    samples: Samples
    rate: int

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.rate

    def between(self, start: float, end: float, tag: str) -> Samples:
        """An infinite `end` is that of the file."""
        length = self.seconds
        reaches_end = end == math.inf or -_TIME_STEP * 1.001 <= end - length <= MAX_OVERHANG
        if not 0 <= start < min(end, length):
            raise self._outside(start, end, tag)
        first = round(start * self.rate)
        return self.stretch(first, (len(self.samples) if reaches_end else round(end * self.rate)) - first, tag)

    def stretch(self, first: int, count: int, tag: str) -> Samples:
        if not 0 <= first < first + count <= len(self.samples):
            raise self._outside(first / self.rate, (first + count) / self.rate, tag)
        return self.samples[first : first + count]

    def _outside(self, start: float, end: float, tag: str) -> DataError:
        return DataError(
            f"The segment {tag!r}, from {start:g} to {end:g} s, is empty or not inside {self.file}, "
            f"which lasts {self.seconds:g} s. Correct its times."
        )


class Sounds:
    """Decodes files, and keeps the last for its other segments. Relative names start beside the corpus file."""

    def __init__(self, corpus_file: str | os.PathLike[str]) -> None:
        self._folder = os.path.dirname(os.path.abspath(corpus_file))
        self._last: Sound | None = None

    def locate(self, audio: str) -> str:
        return os.path.join(self._folder, audio)

    def read(self, audio: str) -> Sound:
        file = self.locate(audio)
        if self._last is None or self._last.file != file:
            self._last = None  # or two long recordings would be in memory
            try:
                samples, rate = decode(Path(file).read_bytes())
            except OSError as error:
                raise DataError(f"{file}: {error.strerror}.") from None
            except DataError as error:
                raise DataError(f"{file}: {error}") from None
            if not samples.size or not np.isfinite(samples).all():
                raise DataError(f"{file} has no samples, or some that are infinite or NaN.")
            self._last = Sound(file, samples.reshape(len(samples), -1), rate)
        return self._last


def resampled(samples: Samples, rate: int, new_rate: int | None) -> Samples:
    if new_rate is None or new_rate == rate:
        return samples
    import soxr

    converted: Samples = soxr.resample(samples, rate, new_rate)
    missing = -(-len(samples) * new_rate // rate) - len(converted)  # a begun sample counts, as in librosa
    return np.concatenate([converted, np.zeros((missing, *samples.shape[1:]))]) if missing > 0 else converted


def as_dtype(samples: Samples, dtype: str) -> NDArray[np.generic]:
    """Integers use their whole range, so 16-bit samples come out as they were stored."""
    if np.dtype(dtype).kind == "f":
        return samples.astype(dtype)
    limits = np.iinfo(dtype)
    return np.clip(np.floor(samples * -float(limits.min)), limits.min, limits.max).astype(dtype)
