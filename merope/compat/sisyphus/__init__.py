"""Merope's manager under Sisyphus's names."""

import importlib
import importlib.util
import sys
from typing import TYPE_CHECKING

from merope.settings_view import gs
from merope.toolkit import Job, Path, Task, setup_path
from merope.workspace import current
from sisyphus import toolkit as tk

__all__ = ["Job", "Path", "Task", "gs", "setup_path", "tk"]

global_settings = sys.modules["sisyphus.global_settings"] = gs

if not TYPE_CHECKING:

    def __getattr__(name):
        # Recipes count on `import sisyphus` alone to give them `sisyphus.job` and its like.
        if name.startswith("_") or importlib.util.find_spec(f"sisyphus.{name}") is None:
            raise AttributeError(f"Merope's sisyphus has no {name!r}. See docs/compatibility.md for what it has.")
        return importlib.import_module(f"sisyphus.{name}")


# As with Sisyphus, the import reads the working directory's settings and makes its recipes importable.
current()
