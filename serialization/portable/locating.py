"""Whether another process can import an object, and under which name."""

from __future__ import annotations

import functools
import linecache
import os
import sys
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

from serialization.errors import KeyPath, refusal
from serialization.source.functions import is_bound_in_a_loop

_LIBRARIES = {*sys.stdlib_module_names, "numpy", "torch"}
_OF_THE_MANAGER = ("sisyphus.", "merope.", "serialization.", "jobs.returnn.")


def importable_name(definition: Any, name: str | None = None) -> tuple[str, str] | None:
    """The module and dotted name of a function or class, or of another global that pickles as `name`."""
    module = getattr(definition, "__module__", None) or type(definition).__module__
    # torch's builtins misreport their qualified name.
    name = name or getattr(
        definition, "__name__" if isinstance(definition, BuiltinFunctionType) else "__qualname__", ""
    )
    found = functools.reduce(lambda part, step: getattr(part, step, None), name.split("."), _loaded(module))
    if found is not definition or module == "__main__" or _is_one_of_many(definition):
        return None
    return module, name


def _is_one_of_many(function: object) -> bool:
    """Whether a recipe has given the same name to others, in a loop. Few functions are worth reading the file for."""
    if not isinstance(function, FunctionType) or "." in function.__qualname__:
        return False
    code = function.__code__
    if (
        code.co_qualname == function.__qualname__
        and not linecache.getline(code.co_filename, code.co_firstlineno)[:1].isspace()
    ):
        return False
    filename = getattr(_loaded(function.__module__), "__file__", "")
    return needs_the_manager(function.__module__) and is_bound_in_a_loop(function.__qualname__, filename)


def library_name(value: Any) -> tuple[str, str] | None:
    """For what a library offers by name but pickle would copy or refuse: `random.shuffle` is a generator's method."""
    if value is os.environ:
        return "os", "environ"
    if isinstance(value, MethodType | BuiltinFunctionType):
        module = type(value.__self__).__module__
    elif isinstance(value, FunctionType) and "<" in value.__qualname__:
        module = value.__module__ or ""
    else:
        return None
    if module == "builtins" or module.partition(".")[0] not in _LIBRARIES:
        return None
    homes = (
        home for home in packages_of(module) if getattr(_loaded(home), "__dict__", {}).get(value.__name__) is value
    )
    return next(((home, value.__name__) for home in homes), None)


def packages_of(module: str) -> list[str]:
    """The outermost first, down to the module itself."""
    return [module.rsplit(".", count)[0] for count in range(module.count("."), -1, -1)]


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
    for name in packages_of(module):
        for value in list(getattr(_loaded(name), "__dict__", {}).values()):
            owner = value if isinstance(value, type | FunctionType) else type(value)
            home = value.__name__ if isinstance(value, ModuleType) else owner.__module__
            if isinstance(home, str) and (is_of_the_manager(home) or home.partition(".")[0] in ("jobs", "i6_core")):
                return True
    return False


def _loaded(module: str) -> object:
    return sys.modules.get(module)
