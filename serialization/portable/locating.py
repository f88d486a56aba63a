"""Whether another process can import an object, and under which name."""

from __future__ import annotations

import functools
import sys
from types import FunctionType, ModuleType
from typing import Any

from serialization.errors import KeyPath, refusal
from serialization.source.functions import is_made_in_a_loop

_OF_THE_MANAGER = ("sisyphus.", "merope.", "serialization.", "jobs.returnn.")


def importable_name(definition: Any, name: str | None = None) -> tuple[str, str] | None:
    """The module and dotted name of a function or class, or of another global that pickles as `name`."""
    module = getattr(definition, "__module__", None) or type(definition).__module__
    if module == "__main__" or (isinstance(definition, FunctionType) and is_made_in_a_loop(definition)):
        return None
    # torch's builtins misreport their qualified name.
    for candidate in [name] if name else [getattr(definition, key, "") for key in ("__qualname__", "__name__")]:
        found = functools.reduce(lambda part, step: getattr(part, step, None), candidate.split("."), _loaded(module))
        if found is definition:
            return module, candidate
    return None


def locate(definition: Any, where: KeyPath, name: str | None = None) -> tuple[str, str]:
    if found := importable_name(definition, name):
        return found
    module, name = getattr(definition, "__module__", None), name or getattr(definition, "__qualname__", "")
    if "<" in name:
        what = "a lambda" if name.endswith("<lambda>") else f"{name}, which is defined inside a function,"
        raise refusal(where, f"{what} cannot be imported by a config. Define it at the top level of a module.")
    if module == "__main__":
        raise refusal(where, f"{name} is defined in the script that is running. Move it to a module.")
    raise refusal(where, f"importing {module}.{name} does not give this object. Pass one defined under its own name.")


def is_of_the_manager(module: str) -> bool:
    return f"{module}.".startswith(_OF_THE_MANAGER)


def needs_the_manager(module: str) -> bool:
    """Whether importing the module would import the manager, judging by its own names and those of its packages."""
    for name in (module.rsplit(".", count)[0] for count in range(module.count(".") + 1)):
        for value in list(getattr(_loaded(name), "__dict__", {}).values()):
            owner = value if isinstance(value, type | FunctionType) else type(value)
            home = value.__name__ if isinstance(value, ModuleType) else owner.__module__
            if isinstance(home, str) and (is_of_the_manager(home) or home.partition(".")[0] in ("jobs", "i6_core")):
                return True
    return False


def _loaded(module: str) -> object:
    return sys.modules.get(module)
