"""From a call of a job class to the job's id."""

from __future__ import annotations

import functools
import inspect
import re
from typing import TYPE_CHECKING, Any

from merope.hashing import locate_unhashable

if TYPE_CHECKING:
    from merope.job import Job

_HASH = re.compile(r"[0-9A-Za-z._/-]*")


def bind_arguments(cls: type[Job], args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Each parameter of `__init__` with its value, defaults included."""
    try:
        bound = _signature(cls.__init__).bind(None, *args, **kwargs)
    except TypeError as error:
        raise TypeError(f"{cls.__name__}(): {error}") from None
    bound.apply_defaults()
    _, *arguments = bound.arguments.items()
    return dict(arguments)


def job_id(cls: type[Job], arguments: dict[str, Any]) -> str:
    """As in `jobs/returnn/training/ReturnnTrainingJob.xcrhVSeNZhPq`. `cls.hash` may change `arguments`."""
    try:
        digest = cls.hash(arguments)
    except Exception as error:
        places = (locate_unhashable(value, name) for name, value in arguments.items())
        if place := next(filter(None, places), None):
            error.add_note(f"{cls.__name__} cannot hash its argument {place}.")
        raise
    if not isinstance(digest, str) or not _HASH.fullmatch(digest) or ".." in digest.split("/"):
        raise ValueError(f"{cls.__name__}.hash returned {digest!r}. Return a str of letters, digits and ._-/")
    return f"{cls.__module__.removeprefix('recipe.').replace('.', '/')}/{cls.__name__}.{digest}"


@functools.lru_cache(maxsize=4096)
def _signature(init: Any) -> inspect.Signature:
    return inspect.signature(init, follow_wrapped=False)
