"""RETURNN's `returnn.frontend.container`."""

from returnn_runtime.modules.containers import ModuleList, ParameterList, Sequential, sequential

__all__ = ["ModuleList", "ParameterList", "Sequential", "sequential"]
