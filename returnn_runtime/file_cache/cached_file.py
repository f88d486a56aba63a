"""The mark that sends a file through the cache."""

from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from returnn_runtime.file_cache.cache import FileCache
from returnn_runtime.upstream import known_as

__all__ = ["CachedFile", "localize"]


@known_as("returnn.util.file_cache")
@dataclass
class CachedFile:
    """Stands for a local copy of `filename`, anywhere in a dataset dict."""

    filename: Any


def localize(value: Any, cache: FileCache, holds: ExitStack) -> Any:
    """`value` with each `CachedFile` in it replaced by the path of a copy, which stays until `holds` is closed."""
    if isinstance(value, CachedFile):
        return holds.enter_context(cache.hold(value.filename))
    if isinstance(value, dict):
        return {key: localize(item, cache, holds) for key, item in value.items()}
    if type(value) in (list, tuple, set):
        return type(value)(localize(item, cache, holds) for item in value)
    return value
