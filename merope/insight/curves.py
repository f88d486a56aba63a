"""The scores that a job reports as it goes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping

from merope.job import Job

Curves = dict[str, dict[int, float]]
_Reader = Callable[[Job], Mapping[str, Mapping[int, float]]]

# For job classes that cannot be given the method, such as i6_core's: the name of an entry point is that of the class.
_ENTRY_POINTS = "merope.score_curves"


def has_curves(job: Job) -> bool:
    return _reader(type(job)) is not None


def curves_of(job: Job) -> Curves:
    """Nothing if the job trips, as it reads files that are being written."""
    try:
        found = read(job) if (read := _reader(type(job))) else {}
        return {str(key): {int(x): float(y) for x, y in sorted(curve.items())} for key, curve in found.items() if curve}
    except Exception:
        return {}


@functools.cache
def _reader(kind: type[Job]) -> _Reader | None:
    if kind.score_curves is not Job.score_curves:
        return kind.score_curves
    names = (f"{base.__module__.removeprefix('recipe.')}.{base.__qualname__}" for base in kind.__mro__)
    return next((_registered()[name]() for name in names if name in _registered()), None)


@functools.cache
def _registered() -> dict[str, Callable[[], _Reader]]:
    from importlib.metadata import entry_points

    return {point.name: point.load for point in entry_points(group=_ENTRY_POINTS)}
