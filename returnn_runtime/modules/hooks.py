"""Functions that see, and may replace, what a method of one object returns."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any

from returnn_runtime.modules.interception import intercept, interceptions
from returnn_runtime.upstream import known_as

Hook = Callable[[Any, tuple[Any, ...], dict[str, Any], Any], Any]


@known_as("returnn.frontend.hooks")
@dataclass(eq=False)
class RemovableHandle:
    owner: object
    name: str
    hook: Hook

    def remove(self) -> None:
        method = interceptions(self.owner).get(self.name)
        if isinstance(method, _HookedMethod) and self in method.handles:
            rest = tuple(handle for handle in method.handles if handle is not self)
            intercept(self.owner, self.name, _HookedMethod(rest) if rest else None)


@dataclass(frozen=True)
class _HookedMethod:
    handles: tuple[RemovableHandle, ...]

    def get(self, owner: Any, name: str) -> Callable[..., Any]:
        method = vars(owner).get(name) or getattr(super(type(owner), owner), name)

        @wraps(method)
        def hooked(*args: Any, **kwargs: Any) -> Any:
            result = method(*args, **kwargs)
            for handle in self.handles:
                if (replacement := handle.hook(owner, args, kwargs, result)) is not None:
                    result = replacement
            return result

        return hooked

    def set(self, owner: Any, name: str, value: Any) -> None:
        vars(owner)[name] = value


def setup_post_hook_on_method(obj: object, attr: str, hook: Hook, *, prepend: bool = False) -> RemovableHandle:
    """`hook(obj, args, kwargs, result)` returns the new result, or None to keep it."""
    if not callable(getattr(obj, attr)):
        raise TypeError(f"{attr!r} is not a method of {obj!r}.")
    handle, method = RemovableHandle(obj, attr, hook), interceptions(obj).get(attr)
    others = method.handles if isinstance(method, _HookedMethod) else ()
    intercept(obj, attr, _HookedMethod((handle, *others) if prepend else (*others, handle)))
    return handle
