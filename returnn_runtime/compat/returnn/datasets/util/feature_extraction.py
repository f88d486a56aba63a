"""RETURNN's `returnn.datasets.util.feature_extraction`."""

from returnn_runtime.audio import ExtractAudioFeatures

__all__ = ["ExtractAudioFeatures"]
