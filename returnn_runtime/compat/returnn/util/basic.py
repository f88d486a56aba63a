"""RETURNN's `returnn.util.basic`."""

from returnn_runtime.cache_manager import cf
from returnn_runtime.config.behavior import BehaviorVersion

__all__ = ["BehaviorVersion", "cf"]
