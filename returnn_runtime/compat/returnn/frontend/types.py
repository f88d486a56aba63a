"""RETURNN's `returnn.frontend.types`, for annotations."""

from collections.abc import Callable
from typing import Any

from returnn_runtime.tensor import Dim, Tensor

__all__ = ["Dim", "GetModelFunc", "ItemKeyType", "RawTensorTypes", "StepFunc", "Tensor"]

RawTensorTypes = int | float | complex | bool | str
ItemKeyType = Any
GetModelFunc = StepFunc = Callable[..., Any]
