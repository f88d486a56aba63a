"""Merope's manager under Sisyphus's names."""

import importlib
import importlib.util
import os
import sys
from typing import TYPE_CHECKING

# Generated RETURNN configs put this package's folder on the path of a Python that may not have Merope.
if importlib.util.find_spec("merope") is None:
    if sys.version_info < (3, 11):  # noqa: UP036
        raise ImportError(f"This sisyphus is Merope's, which needs Python 3.11 or newer. {sys.executable} is older.")
    _home = os.path.normpath(os.path.join(__file__, "..", "..", "..", "__init__.py"))
    if (_spec := importlib.util.spec_from_file_location("merope", _home)) and _spec.loader:
        sys.modules["merope"] = importlib.util.module_from_spec(_spec)
        _spec.loader.exec_module(sys.modules["merope"])

from merope.settings_view import gs
from merope.toolkit import Job, Path, Task, setup_path
from merope.workspace import current

# Classes name these as their modules, and serializers look those up in `sys.modules`.
from sisyphus import block, delayed_ops, job, job_path, task, tools  # noqa: F401
from sisyphus import toolkit as tk

__all__ = ["Job", "Path", "Task", "gs", "setup_path", "tk"]

global_settings = sys.modules["sisyphus.global_settings"] = gs

if not TYPE_CHECKING:

    def __getattr__(name):
        # Recipes count on `import sisyphus` alone to give them `sisyphus.hash` and its like.
        if name.startswith("_") or importlib.util.find_spec(f"sisyphus.{name}") is None:
            raise AttributeError(f"Merope's sisyphus has no {name!r}. See docs/compatibility.md for what it has.")
        return importlib.import_module(f"sisyphus.{name}")


# As with Sisyphus, the import reads the working directory's settings and makes its recipes importable.
current()
