"""From a call of a job class to the job's id."""

from __future__ import annotations

import functools
import inspect
import re
from typing import TYPE_CHECKING, Any

from merope.objects.unhashable import locate_unhashable

if TYPE_CHECKING:
    from merope.job import Job

_HASH = re.compile(r"[0-9A-Za-z]*|(?!(.*/)?\.\.(/|$))[0-9A-Za-z._/-]*")


def bind_arguments(cls: type[Job], args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Each parameter of `__init__` with its value, defaults included."""
    parameters = _parameters(cls.__init__)
    if (bound := parameters.bind(args, kwargs)) is None:
        try:
            parameters.signature.bind(None, *args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{cls.__name__}(): {error}") from None
        raise TypeError(f"{cls.__name__}(): a positional-only argument is also given by name")
    return bound


def checked_hash(cls: type[Job], arguments: dict[str, Any]) -> str:
    """The last part of the id. `cls.hash` may change `arguments`."""
    try:
        digest = cls.hash(arguments)
    except Exception as error:
        places = (locate_unhashable(value, name) for name, value in arguments.items())
        if place := next(filter(None, places), None):
            error.add_note(f"{cls.__name__} cannot hash its argument {place}.")
        raise
    if not isinstance(digest, str) or not _HASH.fullmatch(digest):
        raise ValueError(f"{cls.__name__}.hash returned {digest!r}. Return a str of letters, digits and ._-/")
    return digest


def job_id(cls: type[Job], digest: str) -> str:
    """As in `jobs/returnn/training/ReturnnTrainingJob.xcrhVSeNZhPq`."""
    return f"{cls.__module__.removeprefix('recipe.').replace('.', '/')}/{cls.__name__}.{digest}"


class _Parameters:
    """`Signature.bind` would take a third of a small job's time, and orders the result otherwise than Sisyphus."""

    def __init__(self, init: Any) -> None:
        self.signature = inspect.signature(init, follow_wrapped=False)
        _, *parameters = self.signature.parameters.values()
        self._positional = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
        self._rest = next((each.name for each in parameters if each.kind is each.VAR_POSITIONAL), None)
        self._keywords = next((each.name for each in parameters if each.kind is each.VAR_KEYWORD), None)
        self._named = {each.name for each in parameters} - {self._rest, self._keywords}
        self._defaults = [(each.name, each.default) for each in parameters if each.default is not each.empty]
        self._count = len(parameters)

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any] | None:
        bound = dict(zip(self._positional, args))  # noqa: B905
        if self._rest:
            bound[self._rest] = args[len(bound) :]
        elif len(args) > len(bound):
            return None
        if self._keywords:
            bound[self._keywords] = {}
        for name, value in kwargs.items():
            if name in self._named and name not in bound:
                bound[name] = value
            elif self._keywords and name not in self._named:
                bound[self._keywords][name] = value
            else:
                return None
        for name, value in self._defaults:
            bound.setdefault(name, value)
        return bound if len(bound) == self._count else None


_parameters = functools.lru_cache(maxsize=4096)(_Parameters)
