"""`gs`: the current workspace's settings, looking like the module that Sisyphus keeps them in."""

from __future__ import annotations

from types import ModuleType
from typing import Any

from merope.workspace import current


class _SettingsView(ModuleType):
    # Fixed parts of the layout, which Sisyphus lists among its settings.
    CONFIG_PREFIX = "config"
    RECIPE_PREFIX = "recipe"
    JOB_INPUT = "input"
    JOB_OUTPUT = "output"
    JOB_WORK_DIR = "work"

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            return [key for key in dir(self) if not key.startswith("_")]
        if name.startswith("__") or name not in vars(current().settings):
            raise AttributeError(f"There is no setting {name}. Define it in settings.py.")
        return getattr(current().settings, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("__"):  # the import system's own
            super().__setattr__(name, value)
        else:
            setattr(current().settings, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(current().settings, name)

    def __dir__(self) -> list[str]:
        return [*vars(current().settings), *filter(str.isupper, vars(type(self)))]


gs: Any = _SettingsView("sisyphus.global_settings")
