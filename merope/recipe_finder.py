"""Makes a setup's `config` and `recipe` folders importable without putting them on `sys.path`."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

from merope.settings import Settings


class RecipeFinder:
    """Follows `IMPORT_PATHS`: `"recipe"` offers that package, `"recipe/"` all that is inside it."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def install(self) -> None:
        sys.meta_path.append(self)  # last, so that a recipe never hides an installed package

    def uninstall(self) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if path is not None:
            return None  # a submodule is found through its package's __path__
        for folder, package in self._entries():
            if package in ("", name) and (spec := PathFinder.find_spec(name, [folder])):
                if spec.origin is None:
                    # A namespace package would look for its folders again, on sys.path.
                    spec.submodule_search_locations = list(spec.submodule_search_locations or ())
                return spec
        return None

    def folders_in_use(self) -> list[str]:
        """What `sys.path` would need in order to do this finder's work so far."""
        return list(dict.fromkeys(folder for folder, package in self._entries() if package in ("", *sys.modules)))

    def _entries(self) -> list[tuple[str, str]]:
        return [os.path.split(self._settings.absolute(entry)) for entry in self._settings.IMPORT_PATHS]
