"""Short-time spectra and filters, by the conventions of librosa 0.11."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from returnn_runtime.errors import ConfigError, DataError

Floats = NDArray[np.floating[Any]]

DELTA_FRAMES = 9
_BLOCK_FRAMES = 96

# Slaney's mel scale is linear up to a knee, and logarithmic above it.
_KNEE_HZ, _KNEE_MEL, _LOG_STEP = 1000.0, 15.0, np.log(6.4) / 27


class Frames:
    """Overlapping stretches of audio. With `center`, zeros are added so that the middle of frame t is at t * step."""

    def __init__(self, audio: Floats, size: int, step: int, center: bool = True) -> None:
        if min(size, step) < 1:
            raise DataError("window_len or step_len is less than one sample. Both are in seconds.")
        self.size, self._audio, self._step, self._margin = size, audio, step, size // 2 if center else 0
        self._count = (len(audio) + 2 * self._margin - size) // step + 1
        if self._count < 1:
            raise DataError(f"its {len(audio)} samples do not fill a window of {size}.")

    def cut(self, first: int = 0, count: int | None = None) -> Floats:
        """(frames, size)"""
        start = first * self._step - self._margin
        stop = start + ((count or self._count - first) - 1) * self._step + self.size
        samples = self._audio[max(start, 0) : stop]
        if start < 0 or stop > len(self._audio):
            samples = np.pad(samples, (max(-start, 0), max(stop - len(self._audio), 0)))
        return sliding_window_view(samples, self.size)[:: self._step]

    def map(self, function: Callable[[Floats], Floats], width: int) -> Floats:
        """(frames, width) in float32. Small blocks stay in the processor's cache, and need no fresh memory."""
        result = np.empty((self._count, width), np.float32)
        for first in range(0, self._count, _BLOCK_FRAMES):
            rows = result[first : first + _BLOCK_FRAMES]
            rows[:] = function(self.cut(first, len(rows)))
        return result


@lru_cache(maxsize=16)
def hann(length: int, size: int) -> Floats:
    """The periodic window of `length`, in the middle of `size` points."""
    before = (size - length) // 2
    return np.pad(np.hanning(length + 1)[:-1], (before, size - length - before))


def mel_energies(frames: Frames, sample_rate: int, count: int, fmin: float = 0, fmax: float | None = None) -> Floats:
    """The power of each frame in `count` mel bands."""
    window = hann(frames.size, frames.size)
    filters = _mel_filters(sample_rate, frames.size, count, fmin, fmax or sample_rate / 2)
    # The transform needs float64, or its rounding would drown quiet bands. The sums after it do not.
    return frames.map(lambda block: np.square(np.abs(np.fft.rfft(block * window)), dtype=np.float32) @ filters, count)


@lru_cache(maxsize=16)
def _mel_filters(sample_rate: int, size: int, count: int, fmin: float, fmax: float) -> Floats:
    """Triangles of equal area, as a (frequencies, bands) matrix."""
    if not 0 <= fmin < fmax:
        raise ConfigError(f"feature_options: mel bands cannot run from fmin {fmin} to fmax {fmax}.")
    mels = np.linspace(_to_mel(fmin), _to_mel(fmax), count + 2)
    corners = _KNEE_HZ * np.where(mels < _KNEE_MEL, mels / _KNEE_MEL, np.exp((mels - _KNEE_MEL) * _LOG_STEP))
    frequencies = np.fft.rfftfreq(size, 1 / sample_rate)
    triangles = [np.interp(frequencies, at, [0, 2 / (at[2] - at[0]), 0]) for at in sliding_window_view(corners, 3)]
    return np.stack(triangles, axis=1, dtype=np.float32)


def _to_mel(hz: float) -> float:
    return float(hz / _KNEE_HZ * _KNEE_MEL if hz < _KNEE_HZ else _KNEE_MEL + np.log(hz / _KNEE_HZ) / _LOG_STEP)


def log_above(values: Floats, floor: float, factor: float = 1.0) -> Floats:
    """`factor * log(max(values, floor))`, written over `values`."""
    np.log(np.maximum(values, floor, out=values), out=values)
    values *= factor
    return values


def decibels(power: Floats) -> Floats:
    """No lower than -100 dB, nor than 80 dB below the highest. Written over `power`."""
    return log_above(power, max(1e-10, float(power.max()) * 1e-8), 10 / math.log(10))


@lru_cache(maxsize=16)
def cosine_basis(size: int, count: int) -> Floats:
    """The first `count` columns of the orthonormal DCT-II."""
    basis: Floats = np.cos(np.outer(np.arange(size) + 0.5, np.arange(count)) * np.pi / size) * np.sqrt(2 / size)
    basis[:, 0] /= np.sqrt(2)
    return basis.astype(np.float32)


def delta(features: Floats, order: int) -> Floats:
    """The derivative over time of a polynomial of that order, fitted to the nearest nine frames."""
    if len(features) < DELTA_FRAMES:
        raise DataError(f"with_delta needs {DELTA_FRAMES} frames, and it has {len(features)}.")
    inner = sliding_window_view(features.astype(np.float64), DELTA_FRAMES, axis=0) @ _delta_weights(order)
    margins = [(DELTA_FRAMES // 2, DELTA_FRAMES // 2)] + [(0, 0)] * (features.ndim - 1)
    return np.pad(inner.astype(np.float32), margins, mode="edge")


@lru_cache
def _delta_weights(order: int) -> Floats:
    offsets = np.arange(DELTA_FRAMES, dtype=np.float64) - DELTA_FRAMES // 2
    weights: Floats = math.factorial(order) * np.linalg.pinv(np.vander(offsets, order + 1))[0]
    return weights
