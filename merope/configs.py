"""Finds and runs the configs that declare a graph."""

from __future__ import annotations

import importlib
import importlib.util
import inspect
import os
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from typing import Any

from merope.errors import SetupError
from merope.literals import parse_literal
from merope.workspace import Workspace

_OWN_PACKAGES = ("jobs", "serialization", "merope", "returnn_runtime")


def load_configs(workspace: Workspace, names: Sequence[str]) -> None:
    """Each name is a file, as in `config/asr.py`, or a function, as in `config.asr.baseline(3, 'large')`."""
    _refuse_hidden_recipes(workspace)
    for name in names or [_default_name(workspace)]:
        _load(workspace, name)


def _default_name(workspace: Workspace) -> str:
    if os.path.isfile(workspace.settings.absolute("config.py")):
        return "config.py"
    if os.path.isdir(workspace.settings.absolute("config")):
        return "config.main"
    raise SetupError(
        f"There is neither config.py nor config/ in {workspace.settings.BASE_DIR}. "
        "Name a config, change to a setup directory, or make one with `merope init DIR`."
    )


def _load(workspace: Workspace, name: str) -> None:
    module_name, function_name, arguments = _parse(workspace, name)
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise  # the config is there, and one of its own imports is not
        searched = ", ".join(workspace.settings.IMPORT_PATHS)
        raise SetupError(f"Cannot find the config {name}: there is no module {error.name} in {searched}.") from None
    function = getattr(module, function_name, None)
    if inspect.iscoroutinefunction(function):
        raise SetupError(f"The config {name} is an async function, which Merope does not support. Use update().")
    if callable(function):
        function(*arguments)
    elif function_name != "py":  # a file may also declare its graph as it is imported
        raise SetupError(f"Cannot run the config {name}: the module {module_name} has no function {function_name}.")


def _parse(workspace: Workspace, name: str) -> tuple[str, str, tuple[Any, ...]]:
    place, bracket, rest = name.partition("(")
    try:
        arguments = tuple(parse_literal(f"[{rest.removesuffix(')')}]")) if bracket else ()
    except ValueError as error:
        raise SetupError(f"The arguments of the config {name} have to be plain Python values ({error}).") from None
    place = os.path.relpath(workspace.settings.absolute(place), workspace.settings.BASE_DIR)
    roots = (entry for entry in workspace.settings.IMPORT_PATHS if entry.endswith("/") and place.startswith(entry))
    module, _, function = place.removeprefix(next(roots, "")).replace("/", ".").rpartition(".")
    if not all(part.isidentifier() for part in (*module.split("."), function)):
        raise SetupError(
            f"{name} does not name a config. Give a file of this setup, such as config/asr.py, "
            "or a function, such as config.asr.baseline."
        )
    return module, function, arguments


def _refuse_hidden_recipes(workspace: Workspace) -> None:
    for name in _OWN_PACKAGES:
        theirs, ours = workspace.finder.find_spec(name), importlib.util.find_spec(name)
        if theirs and ours and theirs.origin != ours.origin:
            raise SetupError(f"`import {name}` gives {_place(ours)}, which hides your {_place(theirs)}. Rename yours.")


def _place(spec: ModuleSpec) -> str | None:
    return next(iter(spec.submodule_search_locations or ()), spec.origin)
