"""Merope's manager under Sisyphus's names."""

import sys

from merope.settings_view import gs
from merope.toolkit import Job, Path, Task, setup_path
from merope.workspace import current
from sisyphus import toolkit as tk

__all__ = ["Job", "Path", "Task", "gs", "setup_path", "tk"]

global_settings = sys.modules["sisyphus.global_settings"] = gs

# As with Sisyphus, the import reads the working directory's settings and makes its recipes importable.
current()
