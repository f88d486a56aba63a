"""RETURNN's `returnn.frontend.parametrize`."""

from returnn_runtime.modules.parametrize import is_parametrized, register_parametrization, remove_parametrization

__all__ = ["is_parametrized", "register_parametrization", "remove_parametrization"]
