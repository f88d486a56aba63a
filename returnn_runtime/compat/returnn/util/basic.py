"""RETURNN's `returnn.util.basic`."""

from returnn_runtime.cache_manager import cf
from returnn_runtime.datasets.interface import OptionalNotImplementedError
from returnn_runtime.datasets.numbers_dict import NumbersDict

__all__ = ["NumbersDict", "OptionalNotImplementedError", "cf"]
