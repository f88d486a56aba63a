"""RETURNN's audio features, computed with NumPy alone."""

from returnn_runtime.audio.extractor import ExtractAudioFeatures

__all__ = ["ExtractAudioFeatures"]
