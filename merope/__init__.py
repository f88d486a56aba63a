"""Merope's workflow manager. Recipes may import these names from here or from `sisyphus`."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from merope import toolkit as tk
    from merope.engines import EngineSelector, LocalEngine, SlurmEngine
    from merope.toolkit import Job, Path, Task, Variable, gs
    from merope.workspace import open_workspace

__all__ = [
    "EngineSelector",
    "Job",
    "LocalEngine",
    "Path",
    "SlurmEngine",
    "Task",
    "Variable",
    "gs",
    "open_workspace",
    "tk",
]

_HOMES = {
    "EngineSelector": "engines",
    "LocalEngine": "engines",
    "SlurmEngine": "engines",
    "open_workspace": "workspace",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        # Lazy, because `import returnn` passes through this package and should not pay for the manager.
        if name not in __all__:
            raise AttributeError(f"module 'merope' has no attribute {name!r}")
        home = importlib.import_module(f"merope.{_HOMES.get(name, 'toolkit')}")
        return home if name == "tk" else getattr(home, name)
