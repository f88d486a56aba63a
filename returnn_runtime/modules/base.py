"""`Module`: a tree of parameters, found through plain attributes."""

import re
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import reduce
from typing import Any, Self

from returnn_runtime.frontend import State, get_run_ctx
from returnn_runtime.frontend.control import truth
from returnn_runtime.modules.hooks import Hook, RemovableHandle, setup_post_hook_on_method
from returnn_runtime.modules.parameter import Parameter
from returnn_runtime.tensor import Dim
from returnn_runtime.upstream import known_as


@known_as("returnn.frontend.module")
class Module:
    """Subclasses set parameters and other modules as attributes, and define `__call__`."""

    def __init__(self) -> None:
        pass

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} defines no __call__.")

    def default_initial_state(self, *, batch_dims: Sequence[Dim]) -> State | None:
        """The states of those children that have one, by name."""
        states = {name: child.default_initial_state(batch_dims=batch_dims) for name, child in self.named_children()}
        return State({name: state for name, state in states.items() if state}) or None

    def get_default_name(self) -> str:
        return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])", "_", type(self).__name__.lstrip("_")).lower()

    def get_deep(self, target: str) -> Any:
        """The attribute at a dotted path."""
        return reduce(getattr, target.split("."), self) if target else self

    def set_deep(self, target: str, value: Any) -> None:
        owner, _, name = target.rpartition(".")
        if not name:
            raise AttributeError(f"set_deep needs the path of an attribute, but got {target!r}.")
        setattr(self.get_deep(owner), name, value)

    def named_modules(
        self, *, recurse: bool = True, include_self: bool = True, prefix: str = ""
    ) -> Iterator[tuple[str, "Module"]]:
        """Level by level. A module that is reached by several paths comes once, under the shortest."""
        if include_self:
            yield prefix, self
        seen, owners = {id(self)}, deque[tuple[str, Module]]([(prefix.removesuffix("."), self)])
        while owners:
            path, owner = owners.popleft()
            for name, child in list(vars(owner).items()):
                if isinstance(child, Module) and id(child) not in seen:
                    seen.add(id(child))
                    yield (found := (_joined(path, name), child))
                    if recurse:
                        owners.append(found)

    def modules(self, *, recurse: bool = True, include_self: bool = True) -> Iterator["Module"]:
        return (module for _, module in self.named_modules(recurse=recurse, include_self=include_self))

    def named_children(self) -> Iterator[tuple[str, "Module"]]:
        return self.named_modules(recurse=False, include_self=False)

    def children(self) -> Iterator["Module"]:
        return self.modules(recurse=False, include_self=False)

    def named_parameters(self, *, recurse: bool = True) -> Iterator[tuple[str, Parameter]]:
        """Auxiliary ones included. A tied parameter comes once."""
        seen = set()
        for path, owner in self.named_modules() if recurse else [("", self)]:
            for name, value in list(vars(owner).items()):
                if isinstance(value, Parameter) and id(value) not in seen:
                    seen.add(id(value))
                    yield _joined(path, name), value

    def parameters(self, *, recurse: bool = True) -> Iterator[Parameter]:
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    @property
    def has_parameters(self) -> bool:
        return next(self.parameters(), None) is not None

    def apply(self, fn: Callable[["Module"], object]) -> Self:
        """Call `fn` on every module, children first."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def to(self, *, device: str | None = None, dtype: str | None = None) -> Self:
        for parameter in self.parameters():
            parameter.to(device=device, dtype=dtype if "float" in parameter.dtype else None)
        return self

    def register_forward_hook(self, hook: Hook, *, prepend: bool = False) -> RemovableHandle:
        """After each call, `hook(module, args, kwargs, result)` may return another result."""
        return setup_post_hook_on_method(self, "__call__", hook, prepend=prepend)


@known_as("returnn.frontend.module")
class Functional(Module):
    """A function as a module. `attribs` become its attributes, such as the modules that the function uses."""

    def __init__(self, func: Callable[..., Any], *, attribs: Mapping[str, Any] | None = None) -> None:
        if not callable(func):
            raise TypeError(f"Expected an rf.Module or a function, but got {func!r}.")
        self.func = func
        vars(self).update(attribs or {})

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.get_default_name()})"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.func(*args, **kwargs)

    def get_default_name(self) -> str:
        return getattr(self.func, "__qualname__", type(self.func).__name__).replace(".<locals>", "")


def trains(function: Callable[..., Any]) -> bool:
    """Whether this step is a training step, as far as `function` is concerned."""
    return truth(get_run_ctx().is_train_flag_enabled(func=function))


def _joined(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name
