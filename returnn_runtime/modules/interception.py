"""Changes what an attribute of one object means, and leaves the other objects of its class as they are.

Python finds `__call__` and properties on the class. So for as long as an object has interceptions, it belongs to a
subclass of the same name. The interceptions themselves are in the object, and are copied and pickled with it.
"""

from functools import cache
from typing import Any, Protocol

_KEY = "_interceptions"


class Interception(Protocol):
    def get(self, owner: Any, name: str) -> Any: ...

    def set(self, owner: Any, name: str, value: Any) -> None: ...


def interceptions(owner: object) -> dict[str, Interception]:
    found: dict[str, Interception] = vars(owner).get(_KEY, {})
    return found


def own_class(owner: object) -> Any:
    """The class that `owner` was made from."""
    return vars(type(owner)).get("_own_class", type(owner))


def intercept(owner: object, name: str, interception: Interception | None) -> None:
    """With None, the attribute is an ordinary one again."""
    table = {key: found for key, found in {**interceptions(owner), name: interception}.items() if found is not None}
    vars(owner)[_KEY] = table
    owner.__class__ = _subclass(own_class(owner), frozenset(table)) if table else own_class(owner)
    if not table:
        del vars(owner)[_KEY]


@cache
def _subclass(cls: Any, names: frozenset[str]) -> Any:
    def __reduce_ex__(self: object, protocol: int) -> Any:
        return _blank, (cls, names), self.__getstate__()

    def __new__(_: type, *args: Any, **kwargs: Any) -> Any:
        return cls(*args, **kwargs)  # what `type(module)(...)` makes has no interceptions

    members = {"_own_class": cls, "__module__": cls.__module__, "__qualname__": cls.__qualname__}
    members |= {"__reduce_ex__": __reduce_ex__, "__new__": __new__}
    return type(cls)(cls.__name__, (cls,), members | {name: _redirection(name) for name in names})


def _blank(cls: type, names: frozenset[str]) -> object:
    return object.__new__(_subclass(cls, names))


def _redirection(name: str) -> property:
    return property(
        lambda owner: vars(owner)[_KEY][name].get(owner, name),
        lambda owner, value: vars(owner)[_KEY][name].set(owner, name, value),
    )
