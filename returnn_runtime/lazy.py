"""torch and NumPy, imported at their first use. Recipes import model code, and a graph must load without torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = ["F", "np", "torch"]


class _LazyModule:
    __slots__ = ("__dict__", "_module_name")

    def __init__(self, name: str) -> None:
        self._module_name = name

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name != "__version__":  # tools that inspect a module's globals ask for these
            raise AttributeError(name)
        module = import_module(self._module_name)
        self.__dict__ = vars(module)  # from now on, a lookup is as fast as on the module, and sees its changes
        return getattr(module, name)


if TYPE_CHECKING:
    import numpy as np
    import torch
    import torch.nn.functional as F
else:
    np, torch, F = _LazyModule("numpy"), _LazyModule("torch"), _LazyModule("torch.nn.functional")
