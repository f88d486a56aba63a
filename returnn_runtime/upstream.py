"""RETURNN's names for our classes, and the claim on the import name `returnn`."""

import os
import sys
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any, TypeVar

COMPAT_ROOT = os.path.join(os.path.dirname(os.path.abspath(__file__)), "compat")
"""The folder that holds `returnn/` and `rnn.py`: the bundled runtime as a `returnn_root`."""

_Named = TypeVar("_Named", bound=Callable[..., Any])


def known_as(module: str) -> Callable[[_Named], _Named]:
    """Give a class or function the module name that RETURNN has for it, which hashes, pickles and configs contain."""

    def rename(named: _Named) -> _Named:
        named._defined_in, named.__module__ = named.__module__, module  # type: ignore[attr-defined]
        return named

    return rename


def true_name(named: Callable[..., Any]) -> str | None:
    """`module:name` for what is `known_as` RETURNN's, which holds whatever `import returnn` means."""
    return (module := vars(named).get("_defined_in")) and f"{module}:{named.__qualname__}"


def not_included(name: str) -> str:
    return f"{name} is not part of Merope's runtime. docs/compatibility.md says what is, and what to do."


def hint_at_missing_name(error: BaseException) -> str | None:
    """For an error about one of RETURNN's names that Python has raised by itself, and so with no way out."""
    if isinstance(error, ImportError):
        module = error.name
    elif isinstance(error, AttributeError):
        module = error.obj.__name__ if isinstance(error.obj, ModuleType) else type(error.obj).__module__
    else:
        return None
    is_returnns = (module or "").partition(".")[0] == "returnn"
    return not_included("That name") if is_returnns and "compatibility.md" not in str(error) else None


def claim_returnn_name() -> None:
    """Make `import returnn` mean the bundled runtime, here and in child processes. Only entry points call this."""
    inherited = [entry for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    os.environ["PYTHONPATH"] = os.pathsep.join(dict.fromkeys([COMPAT_ROOT, *inherited]))
    sys.path[:] = dict.fromkeys([COMPAT_ROOT, *sys.path])
    if not (getattr(sys.modules.get("returnn"), "__file__", None) or "").startswith(COMPAT_ROOT + os.sep):
        for name in [name for name in sys.modules if name.partition(".")[0] == "returnn"]:
            del sys.modules[name]
    # Once it is imported, a config that puts another RETURNN in front of sys.path changes nothing.
    import_module("returnn")
