"""RETURNN's `returnn.datasets.audio`."""

from returnn_runtime.datasets.ogg_zip import OggZipDataset

__all__ = ["OggZipDataset"]
