"""Optimizers, and how a config's `optimizer` becomes one."""

from returnn_runtime.optim.build import build_optimizer
from returnn_runtime.optim.lion import Lion

__all__ = ["Lion", "build_optimizer"]
