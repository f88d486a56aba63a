"""RETURNN's `returnn.frontend.encoder.base`."""

from returnn_runtime.modules.blocks.interfaces import IEncoder, ISeqDownsamplingEncoder, ISeqFramewiseEncoder

__all__ = ["IEncoder", "ISeqDownsamplingEncoder", "ISeqFramewiseEncoder"]
