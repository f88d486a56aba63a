"""A class or function and its arguments as a plain dict, which a config can hold and a job can hash."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any

from returnn_runtime.upstream import not_included

__all__ = ["build_dict", "build_from_dict"]

_PACKAGES = ("returnn_runtime.frontend", "returnn_runtime.modules")
"""Their public names are those of `rf`. The second is a layer above, so it is imported only when asked."""


def build_dict(cls: Callable[..., Any], **kwargs: Any) -> dict[str, Any]:
    return {"class": name_of(cls), **kwargs}


def build_from_dict(d: Mapping[str, Any], /, *args: Any, **kwargs: Any) -> Any:
    """An instance of the class that `d` names, or the function that it names, with its arguments bound."""
    if "class" not in d:
        raise ValueError(f'{d} has no "class". Make it with rf.build_dict.')
    named, options = named_by(d["class"]), {key: value for key, value in d.items() if key != "class"}
    if isinstance(named, type):
        return named(*args, **options, **kwargs)
    return functools.partial(named, *args, **options, **kwargs) if args or options or kwargs else named


def name_of(named: Callable[..., Any]) -> str:
    if not callable(named) or not hasattr(named, "__name__"):
        raise TypeError(f"rf.build_dict takes a class or a function, not {named!r}.")
    return f"{'rf' if _in_rf(named.__name__) is named else named.__module__}.{named.__name__}"


def named_by(path: str) -> Any:
    module, _, name = path.rpartition(".")
    if not module:
        raise ValueError(f'The "class" {path!r} needs its module, as in "rf.Linear".')
    if module != "rf":
        return getattr(import_module(module), name)
    if (named := _in_rf(name)) is None:
        raise AttributeError(not_included(path))
    return named


def _in_rf(name: str) -> Any:
    packages = map(import_module, _PACKAGES)
    return next((getattr(package, name) for package in packages if name in package.__all__), None)
