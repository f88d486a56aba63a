"""What differs between the hashed arguments of two jobs, by key path."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest

from merope.insight.history import class_name
from merope.insight.trees import Place, Tree, descend, is_mapping, items_of, kind_of, maker_of, parts_of, text

_NOTHING = {"$type": "absent", "$text": "(absent)"}
_ALIKE = ({"list", "tuple"}, {"set", "frozenset"})


@dataclass(frozen=True)
class Change:
    place: str
    old: str
    new: str
    is_form_only: bool = False  # such as 1 and 1.0, which most code treats alike
    makers: tuple[str, str] | None = None  # the ids, if it is the same output of another job of the same class


def changes_between(old: dict[str, Tree], new: dict[str, Tree]) -> list[Change]:
    names = old | new
    return [each for name in names for each in _compare((name,), old.get(name, _NOTHING), new.get(name, _NOTHING))]


def _compare(place: Place, old: Tree, new: Tree) -> Iterator[Change]:
    old_parts, new_parts = parts_of(old), parts_of(new)
    old_items, new_items = items_of(old), items_of(new)
    kinds = kind_of(old), kind_of(new)
    if old_parts is None or new_parts is None:
        yield from _compare_leaves(place, old, new)
        return
    if kinds[0] != kinds[1]:
        if not ((is_mapping(old) and is_mapping(new)) or {*kinds} in _ALIKE):
            yield Change("".join(place), text(old), text(new))
            return
        yield Change("".join(place), *kinds, is_form_only=True)
    if old_items is not None and new_items is not None:
        for index, before, after in _aligned(old_items, new_items):
            yield from _compare((*place, f"[{index}]"), before, after)
    else:
        for step in old_parts | new_parts:
            yield from _compare(descend(place, step), old_parts.get(step, _NOTHING), new_parts.get(step, _NOTHING))


def _compare_leaves(place: Place, old: Tree, new: Tree) -> Iterator[Change]:
    if (before := text(old)) == (after := text(new)):
        if kind_of(old) != kind_of(new):
            yield Change("".join(place), kind_of(old), kind_of(new), is_form_only=True)
    elif isinstance(old, str) and isinstance(new, str) and "\n" in old and "\n" in new:  # source code, most often
        for index, line, other in _aligned(old.split("\n"), new.split("\n")):
            yield from _compare_leaves((*place, f", line {index + 1}"), line, other)
    else:
        yield Change("".join(place), before, after, _meaning(old) == _meaning(new), _makers(old, new))


def _aligned(old: list[Tree], new: list[Tree]) -> Iterator[tuple[int, Tree, Tree]]:
    """By index, without a common end: one inserted item must not make all those after it differ."""
    old, new = list(old), list(new)
    while len(old) != len(new) and old and new and text(old[-1]) == text(new[-1]):
        del old[-1], new[-1]
    return ((index, *pair) for index, pair in enumerate(zip_longest(old, new, fillvalue=_NOTHING)))


def _meaning(leaf: Tree) -> Tree:
    return leaf["path"] if kind_of(leaf) == "Path" and not leaf["creator"] else leaf


def _makers(old: Tree, new: Tree) -> tuple[str, str] | None:
    before, after = maker_of(old), maker_of(new)
    if before and after and class_name(before) == class_name(after) and old.get("path") == new.get("path"):
        return before, after
    return None
