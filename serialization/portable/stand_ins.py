"""What takes the place of a closure or a module in a job. The classes' names and fields are in stored jobs."""

from __future__ import annotations

import importlib
import sys
from dataclasses import dataclass, field
from types import FunctionType, ModuleType
from typing import Any

from serialization.errors import KeyPath, SerializationError, refusal
from serialization.portable.locating import importable_name, library_name
from serialization.source.editing import indented
from serialization.source.functions import FunctionSource, Immovable, outer_names, read_source, shape_of

FORMAT_VERSION = 1


@dataclass(eq=False, repr=False)
class Closure:
    """A function as its source and the values that it needs. It can be called like the function."""

    name: str
    source: FunctionSource
    defaults: dict[str, Any]
    attributes: dict[str, Any]
    captured: dict[str, Any] = field(default_factory=dict)  # closure variables and globals alike

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        source, namespace = self.source, {**self.captured, "__defaults__": self.defaults}
        for module in source.submodules:
            importlib.import_module(module)
        header = (f"{name}=__defaults__[{name!r}]" if name in self.defaults else name for name in source.parameters)
        exec(f"{source.keyword} __function__({', '.join(header)}):\n{indented(source.body)}", namespace)
        return namespace["__function__"](*args, **kwargs)

    def __sis_state__(self) -> dict[str, Any]:
        """What is hashed. With the name of its file in there, a setup could not move."""
        return {
            "name": self.name,
            "code": shape_of(self.source),
            "values": {name: _lasting(value) for name, value in self.captured.items() if name != "__file__"},
            "defaults": self.defaults,
            "attributes": self.attributes,
        }

    def __getstate__(self) -> dict[str, Any]:
        return {"version": FORMAT_VERSION, **vars(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["version"] > FORMAT_VERSION:
            raise SerializationError("This job was stored by a newer Merope. Upgrade to run it.")
        vars(self).update({name: value for name, value in state.items() if name != "version"})

    def __repr__(self) -> str:
        return f"<function {self.name}>"


@dataclass(frozen=True)
class Reference:
    """A module, or one of its names. It is imported only if a closure that uses it is called."""

    _module: str
    _name: str = ""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._target()(*args, **kwargs)

    def __getitem__(self, key: Any) -> Any:
        return self._target()[key]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # as pickle and Sisyphus ask for
            raise AttributeError(name)
        return getattr(self._target(), name)

    def _target(self) -> Any:
        module = importlib.import_module(self._module)
        return getattr(module, self._name) if self._name else module


def reference_to(value: object) -> Reference | None:
    """None unless `value` needs one."""
    if isinstance(value, ModuleType):
        return Reference(value.__name__)
    if found := library_name(value):
        return Reference(*found)
    return value if isinstance(value, Reference) else None


class Closures:
    """Makes one `Closure` of each function. It holds the function's own values, not copies."""

    def __init__(self) -> None:
        self.made: dict[FunctionType, Closure] = {}

    def of(self, function: FunctionType, where: KeyPath) -> Closure:
        if function in self.made:
            return self.made[function]
        code = function.__code__
        try:
            source = read_source(function)
            values = _outer_values(function, outer_names(source))
        except Immovable as reason:
            raise refusal(where, f"the function {code.co_qualname} {reason}") from None
        positional = zip(reversed(code.co_varnames[: code.co_argcount]), reversed(function.__defaults__ or ()))  # noqa: B905
        defaults = dict(positional) | (function.__kwdefaults__ or {})
        closure = self.made[function] = Closure(function.__name__, source, defaults, dict(vars(function)))
        for name, value in values.items():
            # Importing a helper from the same file would run the recipe, and leave its body out of the hash.
            is_helper = isinstance(value, FunctionType) and value.__globals__ is function.__globals__
            closure.captured[name] = self.of(value, where.variable(name)) if is_helper else value
        return closure


def is_closure(value: object) -> bool:
    """Whether it is a function that only its source can stand for."""
    return isinstance(value, FunctionType) and not (importable_name(value) or library_name(value))


def _lasting(value: object) -> object:
    """Python moves its classes between private modules, as `pathlib.Path` in 3.13."""
    if isinstance(value, type) and (package := value.__module__.partition(".")[0]) in sys.stdlib_module_names:
        return "global 1", package, value.__qualname__
    return value


def _outer_values(function: FunctionType, names: tuple[str, ...]) -> dict[str, Any]:
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    values = {}
    for name in names:
        if name in cells:
            try:
                values[name] = cells[name].cell_contents
            except ValueError:
                raise Immovable(f"uses {name}, which has no value yet. Set it before the job is made.") from None
        elif name in function.__globals__:
            values[name] = function.__globals__[name]
    return values
