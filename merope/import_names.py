"""Decides what `import sisyphus` and `import returnn` mean in this process."""

from __future__ import annotations

import importlib.util
import os
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec, PathFinder
from types import FunctionType
from typing import TypeVar

T = TypeVar("T")

# Set by the `merope` command, so that its child processes decide as it did.
CLAIM_VARIABLE = "MEROPE_IS_SISYPHUS"

_HOST_PACKAGE = {"sisyphus": "merope", "returnn": "returnn_runtime"}


def find_fallback(name: str) -> ModuleSpec | None:
    """A real installation of `name` if any finder knows one, else ours. Called from `merope.pth`."""
    if not (name == "sisyphus" and os.environ.get(CLAIM_VARIABLE)):
        elsewhere = [folder for folder in sys.path if not str(folder).endswith(os.path.join("merope", "compat"))]
        for finder in sys.meta_path:
            if type(finder).__name__ == "MeropeFallback" or not hasattr(finder, "find_spec"):
                continue
            spec = finder.find_spec(name, elsewhere if finder is PathFinder else None)
            # A folder that merely has the name, such as a checkout's root, is a namespace package with no origin.
            if spec is not None and spec.origin is not None:
                return spec
    return _bundled(name)


def claim_sisyphus() -> None:
    """Make `sisyphus` mean Merope's manager here and in child processes, whatever else is installed."""
    os.environ[CLAIM_VARIABLE] = "1"
    # `merope.pth` would do, but it is not read under `python -S` or after `pip install --target`.
    if _OwnSisyphus not in sys.meta_path:
        sys.meta_path.insert(0, _OwnSisyphus)


def known_as(module: str) -> Callable[[T], T]:
    """Give a function, or a class with its methods, Sisyphus's module name, which enters hashes and pickles."""

    def rename(code: T) -> T:
        for part in (code, *(member for member in vars(code).values() if isinstance(member, FunctionType))):
            part.__module__ = module
        return code

    return rename


class _OwnSisyphus:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return _bundled(name) if name == "sisyphus" else None


def _bundled(name: str) -> ModuleSpec | None:
    host = importlib.util.find_spec(_HOST_PACKAGE[name])
    if host is None or host.origin is None:
        return None
    return PathFinder.find_spec(name, [os.path.join(os.path.dirname(host.origin), "compat")])
