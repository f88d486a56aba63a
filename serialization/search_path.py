"""Work out which folders a generated file must add to ``sys.path``, without importing anything."""

from __future__ import annotations

import importlib.util
import os
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from importlib.machinery import PathFinder
from typing import NamedTuple

from sisyphus import gs

# Whoever runs the file brings these. Pinning the writer's copy would override that choice.
_BROUGHT_ALONG = frozenset({"jobs", "merope", "returnn", "returnn_runtime", "serialization", "sisyphus"})


class SearchPath(NamedTuple):
    """Folders to search before and after the interpreter's own, as the writing process does."""

    first: list[str]
    last: list[str]


def search_path_for(modules: Iterable[str]) -> SearchPath:
    packages = sorted({module.partition(".")[0] for module in modules} - _BROUGHT_ALONG - sys.stdlib_module_names)
    roots = {root for package in packages for root in _roots(package)}
    installed = _installation_folders()
    recipe_folders = _recipe_folders(packages)
    if recipe_folders or any(os.path.realpath(root) not in installed for root in roots):
        roots.update(_added_folders(installed))  # the user's modules may import from any of them
    path = SearchPath([], [])
    side = path.first
    for folder in dict.fromkeys(map(os.path.abspath, sys.path)):
        if os.path.realpath(folder) in installed:
            side = path.last
        elif folder in roots:
            side.append(folder)
    path.last.extend(folder for folder in recipe_folders if folder not in path.first + path.last)
    return path


def _added_folders(installed: set[str]) -> Iterator[str]:
    """What `PYTHONPATH`, the settings or the recipe put on `sys.path`. A task's environment may have none of it."""
    own = {os.getcwd(), sysconfig.get_path("scripts"), *(root for name in _BROUGHT_ALONG for root in _roots(name))}
    for folder in map(os.path.abspath, sys.path):
        is_installed = any(f"{os.path.realpath(folder)}/".startswith(f"{root}/") for root in installed)
        if folder not in own and not is_installed and os.path.isdir(folder):
            yield folder


def _recipe_folders(packages: list[str]) -> list[str]:
    """Follows ``IMPORT_PATHS``: ``recipe/`` offers the packages in that folder, ``recipe`` the folder itself."""
    needed, open_folders = [], []
    for entry in gs.IMPORT_PATHS:
        folder, only = os.path.split(os.path.join(gs.BASE_DIR, entry))
        folder = os.path.normpath(folder)
        if not only and os.path.isdir(folder):
            open_folders.append(folder)
        if any(PathFinder.find_spec(package, [folder]) for package in packages if only in ("", package)):
            needed.append(folder)
    # One recipe package may import any other.
    return list(dict.fromkeys(open_folders + needed)) if needed else []


def _roots(package: str) -> list[str]:
    """The folders from which this process gets, or would get, a top-level package or module."""
    try:
        spec = importlib.util.find_spec(package)
    except (ImportError, ValueError):
        return []
    if spec is None:
        return []
    places = spec.submodule_search_locations or ([spec.origin] if spec.has_location and spec.origin else [])
    return [os.path.dirname(os.path.abspath(place)) for place in places]


def _installation_folders() -> set[str]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return set(map(os.path.realpath, folders))
