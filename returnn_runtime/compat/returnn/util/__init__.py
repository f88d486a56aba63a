"""RETURNN's `returnn.util`."""

from returnn_runtime.config.behavior import BehaviorVersion

__all__ = ["BehaviorVersion"]
