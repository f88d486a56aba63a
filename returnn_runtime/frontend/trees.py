"""Walking the dicts, lists and tuples that a model's state is made of."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from typing import Any


def map_leaves(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """A tree like `tree`, of `function` applied to each leaf and to those at the same place in `others`."""
    if isinstance(tree, dict):
        _require_alike(all(isinstance(other, dict) and other.keys() == tree.keys() for other in others), tree, others)
        mapped = copy.copy(tree)
        for key, value in tree.items():
            mapped[key] = map_leaves(function, value, *(other[key] for other in others))
        return mapped
    if isinstance(tree, list | tuple):
        _require_alike(
            all(isinstance(other, list | tuple) and len(other) == len(tree) for other in others), tree, others
        )
        items = [map_leaves(function, *values) for values in zip(tree, *others, strict=True)]
        return type(tree)(*items) if hasattr(tree, "_fields") else type(tree)(items)
    return function(tree, *others)


def _require_alike(is_alike: bool, tree: Any, others: tuple[Any, ...]) -> None:
    if not is_alike:
        raise ValueError(f"{tree} and {', '.join(map(repr, others))} must have the same structure.")


def leaves(tree: Any) -> Iterator[Any]:
    if isinstance(tree, dict | list | tuple):
        for branch in tree.values() if isinstance(tree, dict) else tree:
            yield from leaves(branch)
    else:
        yield tree
