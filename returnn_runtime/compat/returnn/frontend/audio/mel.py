"""RETURNN's `returnn.frontend.audio.mel`."""

from returnn_runtime.modules.audio.spectra import log_mel_filterbank_from_raw, mel_filterbank

__all__ = ["log_mel_filterbank_from_raw", "mel_filterbank"]
