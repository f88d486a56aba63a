"""RETURNN's `returnn.frontend.signal`."""

from returnn_runtime.modules.audio.spectra import stft

__all__ = ["stft"]
