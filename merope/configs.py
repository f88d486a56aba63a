"""Finds and runs the configs that declare a graph."""

from __future__ import annotations

import contextlib
import contextvars
import gc
import importlib
import importlib.util
import inspect
import os
from collections.abc import Coroutine, Iterator, Sequence
from importlib.machinery import ModuleSpec
from typing import Any

from merope.errors import SetupError
from merope.literals import parse_literal
from merope.settings import Settings
from merope.targets import running_config
from merope.workspace import Workspace

_OWN_PACKAGES = ("jobs", "serialization", "merope", "returnn_runtime")
_OBJECTS_BETWEEN_COLLECTIONS = 1_000_000


def load_configs(workspace: Workspace, names: Sequence[str]) -> None:
    """Each name is a file, as in `config/asr.py`, or a function, as in `config.asr.baseline(3, 'large')`.

    An async config runs until it waits for something that is not there. A manager takes it on from that point.
    """
    _refuse_hidden_recipes(workspace)
    with _seldom_collecting():
        for name in names or [_default_name(workspace.settings)]:
            contextvars.copy_context().run(_load, workspace, name)


@contextlib.contextmanager
def _seldom_collecting() -> Iterator[None]:
    """A graph is built to stay, so the garbage collector would search it again and again for nothing."""
    thresholds = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS, 1000, 1000)
    try:
        yield
    finally:
        gc.freeze()
        gc.set_threshold(*thresholds)


def default_config(settings: Settings) -> str | None:
    if os.path.isfile(settings.absolute(settings.CONFIG_FILE_DEFAULT)):
        return settings.CONFIG_FILE_DEFAULT
    if os.path.isdir(settings.absolute(settings.CONFIG_FUNCTION_DEFAULT.partition(".")[0])):
        return settings.CONFIG_FUNCTION_DEFAULT
    return None


def _default_name(settings: Settings) -> str:
    if name := default_config(settings):
        return name
    raise SetupError(
        f"There is neither {settings.CONFIG_FILE_DEFAULT} nor config/ in {settings.BASE_DIR}. "
        "Name a config, change to a setup directory, or make one with `merope init DIR`."
    )


def _load(workspace: Workspace, name: str) -> None:
    module_name, function_name, arguments = _parse(workspace, name)
    # One spelling for each config, as its record goes by this name.
    call = f"{module_name}.{function_name}" + (f"({', '.join(map(repr, arguments))})" if arguments else "")
    workspace.configs += [] if call in workspace.configs else [call]
    running_config.set(call)
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise  # the config is there, and one of its own imports is not
        searched = ", ".join(workspace.settings.IMPORT_PATHS)
        raise SetupError(f"Cannot find the config {name}: there is no module {error.name} in {searched}.") from None
    if callable(function := getattr(module, function_name, None)):
        if inspect.iscoroutine(result := function(*arguments)):
            _start_async(workspace, call, result)
    elif function_name != "py":  # a file may also declare its graph as it is imported
        raise SetupError(f"Cannot run the config {name}: the module {module_name} has no function {function_name}.")


def _start_async(workspace: Workspace, name: str, coroutine: Coroutine[Any, Any, Any]) -> None:
    from merope.async_configs import AsyncConfigs  # asyncio is slow to import

    configs = workspace.async_configs = workspace.async_configs or AsyncConfigs()
    configs.start(name, coroutine)
    for _, error in configs.take_failures():
        raise error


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
