"""`gs`: the current workspace's settings, looking like the module that Sisyphus keeps them in."""

from __future__ import annotations

from types import ModuleType
from typing import Any

from merope.engines.base import Backend
from merope.workspace import current


class _SettingsView(ModuleType):
    @property
    def __dict__(self) -> dict[str, Any]:  # type: ignore[override]
        return vars(current().settings)

    @property
    def active_engine(self) -> Backend | None:
        """In a task, the engine that runs it."""
        workspace = current()
        task = workspace.running_task
        return workspace.engine.backend_for(task.rqmt()) if task else None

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
        return list(vars(current().settings))


gs: Any = _SettingsView("sisyphus.global_settings")
