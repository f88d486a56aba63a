"""RETURNN's `returnn.frontend.init`."""

from returnn_runtime.modules.init import (
    Glorot,
    He,
    HeNormal,
    HeUniform,
    Normal,
    ParamInit,
    ParamInitType,
    VarianceScaling,
)

__all__ = ["Glorot", "He", "HeNormal", "HeUniform", "Normal", "ParamInit", "ParamInitType", "VarianceScaling"]
