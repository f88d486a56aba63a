"""The option `random_permute`: random changes of volume, speed, tempo and pitch."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from returnn_runtime.audio.spectra import Floats, Frames, hann
from returnn_runtime.errors import ConfigError

_FFT_SIZE, _STEP = 2048, 512
_SPLINE_REACH = 30  # samples, beyond which their weight is below the precision of a float


@dataclass(frozen=True, kw_only=True)
class Perturbation:
    """Each `switch` is the probability of that change, whose amount is drawn from `lower` to `upper`."""

    rnd_scale_lower: float = 0.8
    rnd_scale_upper: float = 1.0
    rnd_zoom_switch: float = 0.2
    rnd_zoom_lower: float = 0.9
    rnd_zoom_upper: float = 1.1
    rnd_zoom_order: int = 3
    rnd_stretch_switch: float = 0.2
    rnd_stretch_lower: float = 0.9
    rnd_stretch_upper: float = 1.2
    rnd_pitch_switch: float = 0.2
    rnd_pitch_lower: float = -1.0
    rnd_pitch_upper: float = 1.0

    @classmethod
    def from_option(cls, option: bool | Mapping[str, float]) -> "Perturbation":
        try:
            perturbation = cls() if option is True else cls(**option)  # type: ignore[arg-type]
        except TypeError:
            keys = ", ".join(cls.__dataclass_fields__)
            raise ConfigError(f"random_permute is {option!r}. Give True, or a dict with keys among {keys}.") from None
        if perturbation.rnd_zoom_order not in (0, 1, 3):
            raise ConfigError(
                f"random_permute: rnd_zoom_order {perturbation.rnd_zoom_order} is not supported: use 0, 1 or 3."
            )
        return perturbation

    def __call__(self, audio: Floats, sample_rate: int, random_state: np.random.RandomState) -> Floats:
        draw = random_state.uniform
        audio = audio * draw(self.rnd_scale_lower, self.rnd_scale_upper)
        if draw() < self.rnd_zoom_switch:
            audio = _zoom(audio, draw(self.rnd_zoom_lower, self.rnd_zoom_upper), self.rnd_zoom_order)
        if draw() < self.rnd_stretch_switch:
            audio = _change_tempo(audio, draw(self.rnd_stretch_lower, self.rnd_stretch_upper))
        if draw() < self.rnd_pitch_switch:
            audio = _shift_pitch(audio, sample_rate, draw(self.rnd_pitch_lower, self.rnd_pitch_upper))
        return audio


def _zoom(audio: Floats, factor: float, order: int) -> Floats:
    """Interpolates with a spline, as `scipy.ndimage.zoom` does."""
    last, count = len(audio) - 1, round(len(audio) * factor)
    times = np.arange(count) * (last / max(count - 1, 1))
    if order == 0:
        values = audio[(times + 0.5).astype(int)]
    elif order == 1:
        values = np.interp(times, np.arange(len(audio)), audio)
    else:
        inverse_spline = np.sqrt(3) * (np.sqrt(3) - 2) ** np.abs(np.arange(-_SPLINE_REACH, _SPLINE_REACH + 1))
        knots = np.convolve(np.pad(audio, _SPLINE_REACH + 2, mode="reflect"), inverse_spline, mode="valid")
        at = times.astype(int)
        past = times - at
        left = 1 - past
        inner = knots[at + 2] * (4 + 3 * past * past * (past - 2)) + knots[at + 3] * (4 + 3 * left * left * (left - 2))
        values = (inner + knots[at + 1] * left * left * left + knots[at + 4] * past * past * past) / 6
    return np.where(times > last, 0.0, values)  # rounding can put the last sample outside


def _change_tempo(audio: Floats, rate: float) -> Floats:
    """A phase vocoder: magnitudes are interpolated in time, while phases advance as they did."""
    window = hann(_FFT_SIZE, _FFT_SIZE)
    spectra = np.fft.rfft(Frames(audio, _FFT_SIZE, _STEP).cut() * window)
    times = np.arange(0, len(spectra), rate)
    at, past = times.astype(int), times[:, None] % 1
    spectra = np.pad(spectra, [(0, 2), (0, 0)])
    magnitudes, angles = np.abs(spectra), np.angle(spectra)
    phases = np.cumsum(np.concatenate([angles[:1], np.diff(angles, axis=0)[at[:-1]]]), axis=0)
    pieces = np.fft.irfft(((1 - past) * magnitudes[at] + past * magnitudes[at + 1]) * np.exp(1j * phases)) * window
    coverage = _overlap_add(np.broadcast_to(window**2, pieces.shape))
    joined = _overlap_add(pieces) / np.where(coverage > 0, coverage, 1)
    return _with_length(joined[_FFT_SIZE // 2 :], round(len(audio) / rate))


def _overlap_add(pieces: Floats) -> Floats:
    parts = _FFT_SIZE // _STEP
    total = np.zeros((len(pieces) + parts - 1, _STEP))
    for shift, part in enumerate(np.split(pieces, parts, axis=1)):
        total[shift : shift + len(pieces)] += part
    return total.ravel()


def _shift_pitch(audio: Floats, sample_rate: int, semitones: float) -> Floats:
    import soxr

    rate = 2 ** (-semitones / 12)
    return _with_length(soxr.resample(_change_tempo(audio, rate), sample_rate / rate, sample_rate), len(audio))


def _with_length(audio: Floats, length: int) -> Floats:
    return np.pad(audio[:length], (0, max(length - len(audio), 0)))
