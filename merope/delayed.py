"""Values that are known only once a job has run, and arithmetic on them.

These objects are hashed by class name and attributes, so neither may change.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

from merope.import_names import known_as
from merope.objects.hashing import encode


@known_as("sisyphus.tools")
def try_get(v: Any) -> Any:
    """The value of a delayed object; anything else as it is."""
    return v.get() if isinstance(v, DelayedBase) else v


@known_as("sisyphus.delayed_ops")
class DelayedBase:
    """Stands for the value that `get()` will return. Operators on it give new delayed objects."""

    def __init__(self, a: Any, b: Any = None) -> None:
        self.a = a
        self.b = b

    def get(self) -> Any:
        raise AssertionError(f"{type(self).__name__} has to define get().")  # Sisyphus's choice of type

    def is_set(self) -> bool:
        """Whether everything that the value is computed from exists."""
        return all(operand.is_set() for operand in self._operands() if isinstance(operand, DelayedBase))

    def _operands(self) -> Iterable[Any]:
        return vars(self).values()

    def format(self, *args: Any, **kwargs: Any) -> DelayedBase:
        return DelayedFormat(self, *args, **kwargs)

    def rformat(self, fstring: Any, *args: Any, **kwargs: Any) -> DelayedBase:
        """`fstring.format(self, ...)`"""
        return DelayedFormat(fstring, self, *args, **kwargs)

    def replace(self, *args: Any, **kwargs: Any) -> DelayedBase:
        return DelayedReplace(self, *args, **kwargs)

    def function(self, func: Callable[..., Any], *args: Any, **kwargs: Any) -> DelayedBase:
        """`func(self, ...)`"""
        return DelayedFunction(self, func, *args, **kwargs)

    def fallback(self, fallback: Any) -> DelayedBase:
        """This value once it is set, and `fallback` until then."""
        return DelayedFallback(self, fallback)

    def __call__(self, *args: Any, **kwargs: Any) -> DelayedBase:
        return DelayedFunctionV2(self, args, kwargs)

    def __getitem__(self, key: Any) -> DelayedBase:
        return DelayedGetItem(self, key)

    # Without this, a loop over a delayed object would call __getitem__ without end.
    __iter__: ClassVar[None] = None

    def __round__(self, n: Any = None) -> DelayedBase:
        return DelayedRound(self, n)

    def __pow__(self, other: Any, modulo: Any = None) -> DelayedBase:
        power = DelayedPow(self, other)
        return power if modulo is None else power % modulo

    def __mod__(self, other: Any) -> DelayedBase:
        return DelayedMod(self, other)

    def __add__(self, other: Any) -> DelayedBase:
        return DelayedAdd(self, other)

    def __sub__(self, other: Any) -> DelayedBase:
        return DelayedSub(self, other)

    def __mul__(self, other: Any) -> DelayedBase:
        return DelayedMul(self, other)

    def __truediv__(self, other: Any) -> DelayedBase:
        return DelayedTrueDiv(self, other)

    def __floordiv__(self, other: Any) -> DelayedBase:
        return DelayedFloorDiv(self, other)

    def __radd__(self, left: Any) -> DelayedBase:
        return DelayedAdd(left, self)

    def __rsub__(self, left: Any) -> DelayedBase:
        return DelayedSub(left, self)

    def __rmul__(self, left: Any) -> DelayedBase:
        return DelayedMul(left, self)

    def __rtruediv__(self, left: Any) -> DelayedBase:
        return DelayedTrueDiv(left, self)

    def __rfloordiv__(self, left: Any) -> DelayedBase:
        return DelayedFloorDiv(left, self)

    def __rpow__(self, left: Any) -> DelayedBase:
        return DelayedPow(left, self)

    def __str__(self) -> str:
        return str(self.get())

    __repr__ = __str__


class _Binary(DelayedBase):
    _apply: ClassVar[Callable[[Any, Any], Any]]

    def get(self) -> Any:
        return type(self)._apply(try_get(self.a), try_get(self.b))


def _binary(name: str, apply: Callable[[Any, Any], Any]) -> type[_Binary]:
    return type(name, (_Binary,), {"_apply": apply, "__module__": "sisyphus.delayed_ops"})


DelayedAdd = _binary("DelayedAdd", operator.add)
DelayedSub = _binary("DelayedSub", operator.sub)
DelayedMul = _binary("DelayedMul", operator.mul)
DelayedTrueDiv = _binary("DelayedTrueDiv", operator.truediv)
DelayedFloorDiv = _binary("DelayedFloorDiv", operator.floordiv)
DelayedMod = _binary("DelayedMod", operator.mod)
DelayedPow = _binary("DelayedPow", operator.pow)
DelayedRound = _binary("DelayedRound", round)
DelayedGetItem = _binary("DelayedGetItem", operator.getitem)


@known_as("sisyphus.delayed_ops")
class Delayed(DelayedBase):
    """Any value as a delayed one, with the same hash."""

    def __init__(self, a: Any) -> None:
        super().__init__(a)

    def get(self) -> Any:
        return try_get(self.a)

    def _sis_hash(self) -> bytes:
        return encode(self.a)


@known_as("sisyphus.delayed_ops")
class DelayedFallback(DelayedBase):
    def get(self) -> Any:
        return try_get(self.a if self.a.is_set() else self.b)


@known_as("sisyphus.delayed_ops")
class DelayedFunctionBase(DelayedBase):
    """A call on one delayed value, `string`, which need not be a string."""

    def __init__(self, string: Any, *args: Any, **kwargs: Any) -> None:
        self.string, self.args, self.kwargs = string, args, kwargs

    def _operands(self) -> Iterable[Any]:
        return self.string, *self.args, *self.kwargs.values()


@known_as("sisyphus.delayed_ops")
class DelayedFormat(DelayedFunctionBase):
    def get(self) -> Any:
        # Keywords stay unresolved: they are formatted through str(), which sends a cached path through the cache.
        return try_get(self.string).format(*map(try_get, self.args), **self.kwargs)


@known_as("sisyphus.delayed_ops")
class DelayedReplace(DelayedFunctionBase):
    def get(self) -> Any:
        return try_get(self.string).replace(*map(try_get, self.args), **self.kwargs)


@known_as("sisyphus.delayed_ops")
class DelayedFunction(DelayedFunctionBase):
    """`func(string, *args, **kwargs)`, of which only `string` is resolved."""

    def __init__(self, string: Any, func: Callable[..., Any], *args: Any, **kwargs: Any) -> None:
        if getattr(func, "__name__", None) == "<lambda>":
            encode(func)  # refuses it here, at the recipe's line
        super().__init__(string, *args, **kwargs)
        self.func = func

    def get(self) -> Any:
        return self.func(try_get(self.string), *self.args, **self.kwargs)


@known_as("sisyphus.delayed_ops")
class DelayedFunctionV2(DelayedBase):
    """`func(*args, **kwargs)`, with the function and each argument resolved."""

    def __init__(self, func: Any, args: Any, kwargs: Any) -> None:
        self.func, self.args, self.kwargs = func, args, kwargs

    def get(self) -> Any:
        keywords = {name: try_get(value) for name, value in try_get(self.kwargs).items()}
        return try_get(self.func)(*map(try_get, try_get(self.args)), **keywords)

    def _operands(self) -> Iterable[Any]:
        return self.func, *_members(self.args), *_members(self.kwargs)


@known_as("sisyphus.delayed_ops")
class DelayedSlice(DelayedBase):
    def __init__(self, iterable: Any, index_start: Any = 0, index_end: Any = -1, step: Any = 1) -> None:
        self.iterable, self.index_start, self.index_end, self.step = iterable, index_start, index_end, step

    def get(self) -> Any:
        return try_get(self.iterable)[slice(*map(try_get, (self.index_start, self.index_end, self.step)))]


@known_as("sisyphus.delayed_ops")
class DelayedJoin(DelayedBase):
    def __init__(self, iterable: Any, separator: str) -> None:
        self.iterable, self.separator = iterable, separator

    def get(self) -> Any:
        return self.separator.join(map(try_get, try_get(self.iterable)))

    def _operands(self) -> Iterable[Any]:
        return _members(self.iterable)


def _members(collection: Any) -> Iterable[Any]:
    if isinstance(collection, DelayedBase):
        return (collection,)
    members: Iterable[Any] = collection.values() if isinstance(collection, dict) else collection
    return members
