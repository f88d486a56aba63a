"""Short-time spectra and log-mel features, on the model's device."""

import math
from functools import lru_cache
from typing import Any

from returnn_runtime import frontend as rf
from returnn_runtime.lazy import F, torch
from returnn_runtime.modules import windows
from returnn_runtime.modules.layout import Folded, with_last
from returnn_runtime.tensor import Dim, Tensor, wrap
from returnn_runtime.upstream import known_as

_SMALLEST_POWER = 1e-10


@known_as("returnn.frontend.signal")
def stft(
    x: Tensor,
    *,
    in_spatial_dim: Dim,
    frame_step: int,
    frame_length: int,
    fft_length: int | None = None,
    window_use_frame_length: bool = True,
    align_window_left: bool = True,
    window_enforce_even: bool = True,
    out_spatial_dim: Dim | None = None,
    out_dim: Dim | None = None,
    use_mask: bool | None = None,
) -> tuple[Tensor, Dim, Dim]:
    """The complex spectra of whole frames under a Hann window, with the dimensions of frames and of frequencies.

    Without `window_use_frame_length`, a frame counts only if `fft_length` samples are left.
    """
    fft_length = fft_length or frame_length
    out_dim = out_dim or Dim(fft_length // 2 + 1, name="frequency")
    needed = frame_length if window_use_frame_length else fft_length
    frames = windows.calc_conv_out_length(in_spatial_dim, filter_size=needed, stride=frame_step, padding="valid")
    [frames] = windows.as_announced(None if out_spatial_dim is None else [out_spatial_dim], [frames])
    if windows.masks_input(use_mask, [in_spatial_dim], "stft"):
        x = x.copy_masked(0, dims=[in_spatial_dim])

    folded = Folded(x, [in_spatial_dim])
    samples = F.pad(folded.raw.to(torch.promote_types(folded.raw.dtype, torch.float32)), (0, fft_length - needed))
    width = frame_length - frame_length % 2 if window_enforce_even else frame_length
    margins = (0, fft_length - width) if align_window_left else windows.halves(fft_length - width)
    window = F.pad(torch.hann_window(width, dtype=samples.dtype, device=samples.device), margins)
    if samples.shape[1] < fft_length:
        raw = samples.new_zeros(len(samples), out_dim.extent, 0) * 1j
    else:
        raw = torch.stft(samples, fft_length, frame_step, window=window, center=False, return_complex=True)
    return wrap(folded.unfold(raw), (*folded.others, out_dim, frames), None, out_dim), frames, out_dim


@lru_cache(maxsize=16)
def _triangles(
    count: int, fft_length: int, sampling_rate: float, band: tuple[float, float], dtype: Any, device: Any
) -> Any:
    """[frequencies, count]. Each filter peaks at 1, and ends at the peaks of its neighbours."""
    with torch.inference_mode(False):
        lowest, highest = (math.log1p(hertz / 700) for hertz in band)
        hertz = 700 * torch.linspace(lowest, highest, count + 2, dtype=torch.float64).expm1()
        edges = (hertz * fft_length / sampling_rate).float()
        bins = torch.arange(fft_length // 2 + 1).unsqueeze(1)
        start, peak, end = edges[:-2], edges[1:-1], edges[2:]
        heights = torch.minimum((bins - start) / (peak - start), (end - bins) / (end - peak))
        return heights.clamp(0).to(device, dtype)


@known_as("returnn.frontend.audio.mel")
def mel_filterbank(
    x: Tensor,
    *,
    in_dim: Dim,
    out_dim: Dim,
    sampling_rate: float,
    fft_length: int | None = None,
    f_min: float | None = None,
    f_max: float | None = None,
) -> Tensor:
    """Triangular filters at even steps on the mel scale, over the frequencies `in_dim`."""
    raw, others = with_last(x, in_dim)
    fft_length, band = fft_length or 2 * (in_dim.extent - 1), (f_min or 0, f_max or sampling_rate / 2)
    filters = _triangles(out_dim.extent, fft_length, sampling_rate, band, raw.dtype, raw.device)
    return wrap(raw @ filters, (*others, out_dim), None, out_dim)


@known_as("returnn.frontend.audio.mel")
def log_mel_filterbank_from_raw(
    raw_audio: Tensor,
    *,
    in_spatial_dim: Dim,
    out_dim: Dim,
    sampling_rate: int = 16_000,
    window_len: float = 0.025,
    step_len: float = 0.010,
    n_fft: int | None = None,
    log_base: float = 10,
) -> tuple[Tensor, Dim]:
    """The features and their frames. The lengths are in seconds."""
    if raw_audio.feature_dim and raw_audio.feature_dim.dimension == 1:
        raw_audio = rf.squeeze(raw_audio, axis=raw_audio.feature_dim)
    length, step = int(window_len * sampling_rate), int(step_len * sampling_rate)
    n_fft = n_fft or 1 << (length - 1).bit_length()
    spectra, frames, frequencies = stft(
        raw_audio, in_spatial_dim=in_spatial_dim, frame_step=step, frame_length=length, fft_length=n_fft
    )
    power = spectra.holding(spectra.raw.abs().square().to(raw_audio.raw.dtype))
    mel = mel_filterbank(power, in_dim=frequencies, out_dim=out_dim, sampling_rate=sampling_rate)
    return rf.safe_log(mel, eps=_SMALLEST_POWER) * (1 / math.log(log_base)), frames
