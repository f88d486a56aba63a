"""RETURNN's `returnn.frontend.module`."""

from returnn_runtime.modules.base import Functional, Module

__all__ = ["Functional", "Module"]
