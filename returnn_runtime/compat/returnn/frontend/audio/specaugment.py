"""RETURNN's `returnn.frontend.audio.specaugment`."""

from returnn_runtime.modules.audio.specaugment import mask, random_mask, specaugment

__all__ = ["mask", "random_mask", "specaugment"]
