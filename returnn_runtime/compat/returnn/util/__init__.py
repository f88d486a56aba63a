"""RETURNN's `returnn.util`."""

from returnn_runtime.config.behavior import BehaviorVersion
from returnn_runtime.datasets.numbers_dict import NumbersDict

__all__ = ["BehaviorVersion", "NumbersDict"]
