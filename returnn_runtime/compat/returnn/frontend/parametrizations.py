"""RETURNN's `returnn.frontend.parametrizations`."""

from returnn_runtime.modules.parametrize import WeightDropout, WeightNoise, weight_dropout, weight_noise

__all__ = ["WeightDropout", "WeightNoise", "weight_dropout", "weight_noise"]
