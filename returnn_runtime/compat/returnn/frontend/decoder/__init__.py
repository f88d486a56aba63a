"""RETURNN's `returnn.frontend.decoder`."""

from returnn.frontend.decoder import transformer

__all__ = ["transformer"]
