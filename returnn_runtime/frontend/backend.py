"""RETURNN's questions about its backends. Here there is one: torch, run eagerly."""

from __future__ import annotations

__all__ = ["get_selected_backend", "is_executing_eagerly", "select_backend", "select_backend_torch"]


def select_backend_torch() -> None:
    """torch is always selected."""


def select_backend(name: str) -> None:
    if name != "torch":
        raise ValueError(f"The only backend is torch, not {name!r}. Run this code with RETURNN itself.")


def get_selected_backend() -> str:
    return "torch"


def is_executing_eagerly() -> bool:
    return True
