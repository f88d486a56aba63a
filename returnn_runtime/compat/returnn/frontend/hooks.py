"""RETURNN's `returnn.frontend.hooks`."""

from returnn_runtime.modules.hooks import RemovableHandle, setup_post_hook_on_method

__all__ = ["RemovableHandle", "setup_post_hook_on_method"]
