"""The mark that sends a file through the cache."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from returnn_runtime.upstream import known_as

if TYPE_CHECKING:
    from returnn_runtime.file_cache.cache import FileCache


@known_as("returnn.util.file_cache")
@dataclass
class CachedFile:
    """Stands for a local copy of `filename`, anywhere in a dataset dict."""

    filename: Any


def localize(value: Any, cache: "FileCache", holds: ExitStack) -> Any:
    """`value` with each `CachedFile` in it replaced by the path of a copy, which stays until `holds` is closed."""
    return map_leaves(
        value, lambda leaf: holds.enter_context(cache.hold(leaf.filename)) if isinstance(leaf, CachedFile) else leaf
    )


def map_leaves(value: Any, change: Callable[[Any], Any]) -> Any:
    """A copy of nested dicts, lists, tuples and sets, with `change` applied to all else in them."""
    if isinstance(value, dict):
        return {key: map_leaves(item, change) for key, item in value.items()}
    if type(value) in (list, tuple, set):
        return type(value)(map_leaves(item, change) for item in value)
    if isinstance(value, tuple) and hasattr(value, "_make"):  # a named tuple
        return value._make(map_leaves(item, change) for item in value)
    return change(value)
