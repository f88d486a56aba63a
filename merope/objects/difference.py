"""Where two values differ."""

from __future__ import annotations

import reprlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from merope.objects.hashing import encode
from merope.objects.state import object_state
from merope.objects.survey import Role, role_of


class _Absent:
    def __repr__(self) -> str:
        return "absent"


_ABSENT = _Absent()


@dataclass(frozen=True)
class Difference:
    place: str  # such as config['optimizer'].lr
    first: Any
    second: Any

    def __str__(self) -> str:
        brief = reprlib.Repr()
        brief.maxstring = brief.maxother = 200
        return f"{self.place}: {brief.repr(self.first)} and {brief.repr(self.second)}"


def first_difference(first: Any, second: Any, place: str) -> Difference | None:
    """Objects are compared by the state in which paths are searched, which includes what their hash leaves out."""
    pending = [Difference(place, first, second)]
    compared = {}
    while pending:
        pair = pending.pop()
        if pair.first is pair.second or (key := (id(pair.first), id(pair.second))) in compared:
            continue
        compared[key] = pair
        if type(pair.first) is not type(pair.second) or not _agree_on_the_surface(pair.first, pair.second):
            return pair
        pending += reversed(list(_parts(pair)))
    return None


def _agree_on_the_surface(first: Any, second: Any) -> bool:
    match role_of(type(first)):
        case Role.LEAF:
            return repr(first) == repr(second)
        case Role.PATH:
            return bool(first == second)
        case Role.COLLECTION if isinstance(first, set | frozenset):
            return bool(first == second) or encode(set(first)) == encode(set(second))
        case Role.COLLECTION:
            return len(first) == len(second)
    return True


def _parts(pair: Difference) -> Iterator[Difference]:
    first, second, step = pair.first, pair.second, "[{!r}]"
    if role_of(type(first)) in (Role.OWN_STATE, Role.OBJECT):
        first, second, step = object_state(first), object_state(second), ".{}"
        if not (isinstance(first, dict) and isinstance(second, dict)):
            yield Difference(pair.place, first, second)
            return
    if isinstance(first, list | tuple):
        first, second = dict(enumerate(first)), dict(enumerate(second))
    if isinstance(first, dict):
        first, second = _by_comparable_key(first), _by_comparable_key(second)
        for key in first | second:
            if not (isinstance(key, str) and key.startswith("_sis_")):
                yield Difference(pair.place + step.format(key), first.get(key, _ABSENT), second.get(key, _ABSENT))


def _by_comparable_key(mapping: dict[Any, Any]) -> dict[Any, Any]:
    # An object that is equal only to itself differs from its own copy.
    return {key if role_of(type(key)) is Role.LEAF else encode(key): item for key, item in mapping.items()}
