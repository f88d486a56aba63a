"""The features that a config can name. Each maps mono audio to (frames, num_feature_filters) in float32."""

import math
from collections.abc import Callable

import numpy as np

from returnn_runtime.audio.spectra import Floats, Frames, cosine_basis, decibels, hann, log_above, mel_energies
from returnn_runtime.errors import ConfigError


def log_mel_filterbank(
    audio: Floats, sample_rate: int, window_len: float, step_len: float, num_feature_filters: int
) -> Floats:
    frames = Frames(audio, int(window_len * sample_rate), int(step_len * sample_rate))
    return log_above(mel_energies(frames, sample_rate, num_feature_filters), 1e-3)


def log_log_mel_filterbank(
    audio: Floats, sample_rate: int, window_len: float, step_len: float, num_feature_filters: int
) -> Floats:
    return decibels(log_mel_filterbank(audio, sample_rate, window_len, step_len, num_feature_filters) ** 2)


def db_mel_filterbank(
    audio: Floats,
    sample_rate: int,
    window_len: float,
    step_len: float,
    num_feature_filters: int,
    fmin: float = 0,
    fmax: float | None = None,
    min_amp: float = 1e-10,
    center: bool = True,
) -> Floats:
    if min_amp < 1e-37:
        raise ConfigError(f'feature_options["min_amp"] must be 1e-37 or more, but is {min_amp}.')
    frames = Frames(audio, int(window_len * sample_rate), int(step_len * sample_rate), center)
    return log_above(mel_energies(frames, sample_rate, num_feature_filters, fmin, fmax), min_amp, 20 / math.log(10))


def mfcc(
    audio: Floats,
    sample_rate: int,
    window_len: float,
    step_len: float,
    num_feature_filters: int,
    n_mels: int = 128,
    fmin: float = 0,
    fmax: float | None = None,
    center: bool = True,
) -> Floats:
    """The first coefficient gives way to the frame's root mean square."""
    if num_feature_filters > n_mels:
        raise ConfigError(f'For {num_feature_filters} MFCCs, raise feature_options["n_mels"] from {n_mels}.')
    frames = Frames(audio, int(window_len * sample_rate), int(step_len * sample_rate), center)
    levels = decibels(mel_energies(frames, sample_rate, n_mels, fmin, fmax))
    levels -= levels[:, :1].copy()  # a frame's offset enters only the first coefficient, and would cost precision
    coefficients = levels @ cosine_basis(n_mels, num_feature_filters)
    coefficients[:, :1] = np.sqrt(
        frames.map(lambda block: np.einsum("ts,ts->t", block, block)[:, None], 1) / frames.size
    )
    return coefficients


def linear_spectrogram(
    audio: Floats, sample_rate: int, window_len: float, step_len: float, num_feature_filters: int, center: bool = True
) -> Floats:
    """Magnitudes, without that of frequency 0."""
    length, size = int(window_len * sample_rate), 2 * num_feature_filters
    if length > size:
        raise ConfigError(f"A window of {length} samples needs num_feature_filters of {(length + 1) // 2} or more.")
    frames = Frames(audio, size, int(step_len * sample_rate), center)
    return frames.map(lambda block: np.abs(np.fft.rfft(block * hann(length, size))[:, 1:]), num_feature_filters)


FEATURES: dict[str, Callable[..., Floats]] = {
    function.__name__: function
    for function in (mfcc, log_mel_filterbank, log_log_mel_filterbank, db_mel_filterbank, linear_spectrogram)
}
