"""Functions of a plain number through given points, which configs use as schedules."""

from collections.abc import Mapping
from typing import Any

from returnn_runtime.lazy import np
from returnn_runtime.upstream import known_as


class _Curve:
    """Takes its argument by position, or as the keyword `kw_name`."""

    def __init__(
        self, values: Mapping[float, Any], *, kw_name: str | None = None, ignore_other_kwargs: bool = False
    ) -> None:
        if not values:
            raise ValueError(f"A {type(self).__name__} needs at least one point.")
        self._values, self._kw_name, self._ignore_other_kwargs = (
            dict(sorted(values.items())),
            kw_name,
            ignore_other_kwargs,
        )

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        given = [*args, kwargs.pop(self._kw_name)] if self._kw_name in kwargs else args
        if len(given) != 1 or (args and self._kw_name) or (kwargs and not self._ignore_other_kwargs):
            raise TypeError(f"{self!r} takes {self._kw_name or 'one number'}, but got {given} and {kwargs}.")
        return self._at(given[0])

    def _at(self, x: float) -> Any:
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        """The arguments that were given, which also enter a job's hash."""
        options = {"kw_name": self._kw_name, "ignore_other_kwargs": self._ignore_other_kwargs}
        return {"values": self._values} | {name: value for name, value in options.items() if value}

    def __setstate__(self, state: dict[str, Any]) -> None:
        _Curve.__init__(self, **state)

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in self.__getstate__().items())
        return f"{type(self).__name__}({arguments})"


@known_as("returnn.util.math")
class PiecewiseLinear(_Curve):
    def _at(self, x: float) -> Any:
        return np.interp(x, list(self._values), list(self._values.values()))


@known_as("returnn.util.math")
class StepFunction(_Curve):
    """The value of the nearest point, or of the lower of two."""

    def _at(self, x: float) -> Any:
        return self._values[min(self._values, key=lambda point: abs(point - x))]
