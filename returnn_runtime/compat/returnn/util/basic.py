"""RETURNN's `returnn.util.basic`."""

from math import prod

from returnn_runtime.cache_manager import cf
from returnn_runtime.config.behavior import BehaviorVersion
from returnn_runtime.datasets.interface import OptionalNotImplementedError
from returnn_runtime.datasets.numbers_dict import NumbersDict
from returnn_runtime.modules.identity import DictRefKeys, RefIdEq
from returnn_runtime.unspecified import NotSpecified

__all__ = [
    "BehaviorVersion",
    "DictRefKeys",
    "NotSpecified",
    "NumbersDict",
    "OptionalNotImplementedError",
    "RefIdEq",
    "cf",
    "prod",
]
