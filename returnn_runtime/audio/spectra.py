"""Short-time spectra and filters, by the conventions of librosa 0.10 and 0.11."""

from functools import lru_cache
from math import factorial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from returnn_runtime.errors import ConfigError, DataError

Floats = NDArray[np.floating[Any]]

DELTA_FRAMES = 9
_BLOCK_FRAMES = 128  # so that the steps from samples to energies stay in the processor's cache

# Slaney's mel scale is linear up to a knee, and logarithmic above it.
_KNEE_HZ, _KNEE_MEL, _LOG_STEP = 1000.0, 15.0, np.log(6.4) / 27


def frames(audio: Floats, size: int, step: int, center: bool = True) -> Floats:
    """A (frames, size) view. With `center`, zeros are added so that the middle of frame t is at t * step."""
    if min(size, step) < 1:
        raise DataError("window_len or step_len is less than one sample. Both are in seconds.")
    padded = np.pad(audio, size // 2) if center else audio
    if len(padded) < size:
        raise DataError(f"its {len(audio)} samples do not fill a window of {size}.")
    return sliding_window_view(padded, size)[::step]


@lru_cache(maxsize=16)
def hann(length: int, size: int) -> Floats:
    """The periodic window of `length`, in the middle of `size` points."""
    before = (size - length) // 2
    return np.pad(np.hanning(length + 1)[:-1], (before, size - length - before))


def mel_energies(framed: Floats, sample_rate: int, count: int, fmin: float = 0, fmax: float | None = None) -> Floats:
    """The power of each frame in `count` mel bands."""
    size = framed.shape[1]
    window, filters = hann(size, size), _mel_filters(sample_rate, size, count, fmin, fmax or sample_rate / 2)
    energies = np.empty((len(framed), count))
    for start in range(0, len(framed), _BLOCK_FRAMES):
        block = slice(start, start + _BLOCK_FRAMES)
        parts = np.fft.rfft(framed[block] * window).view(np.float64)
        parts *= parts
        np.matmul(parts[:, ::2] + parts[:, 1::2], filters, out=energies[block])
    return energies


@lru_cache(maxsize=16)
def _mel_filters(sample_rate: int, size: int, count: int, fmin: float, fmax: float) -> Floats:
    """Triangles of equal area, as a (frequencies, bands) matrix."""
    if not 0 <= fmin < fmax:
        raise ConfigError(f"feature_options: mel bands cannot run from fmin {fmin} to fmax {fmax}.")
    mels = np.linspace(_to_mel(fmin), _to_mel(fmax), count + 2)
    corners = _KNEE_HZ * np.where(mels < _KNEE_MEL, mels / _KNEE_MEL, np.exp((mels - _KNEE_MEL) * _LOG_STEP))
    frequencies = np.fft.rfftfreq(size, 1 / sample_rate)
    triangles = [np.interp(frequencies, at, [0, 2 / (at[2] - at[0]), 0]) for at in sliding_window_view(corners, 3)]
    return np.stack(triangles, axis=1)


def _to_mel(hz: float) -> float:
    return float(hz / _KNEE_HZ * _KNEE_MEL if hz < _KNEE_HZ else _KNEE_MEL + np.log(hz / _KNEE_HZ) / _LOG_STEP)


def decibels(power: Floats) -> Floats:
    """No lower than -100 dB, nor than 80 dB below the highest."""
    levels: Floats = 10 * np.log10(np.maximum(power, max(1e-10, power.max() * 1e-8)))
    return levels


@lru_cache(maxsize=16)
def cosine_basis(size: int, count: int) -> Floats:
    """The first `count` columns of the orthonormal DCT-II."""
    basis: Floats = np.cos(np.outer(np.arange(size) + 0.5, np.arange(count)) * np.pi / size) * np.sqrt(2 / size)
    basis[:, 0] /= np.sqrt(2)
    return basis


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
    weights: Floats = factorial(order) * np.linalg.pinv(np.vander(offsets, order + 1))[0]
    return weights
