"""The file cache as users' code reaches it: set up by the running config, with no handle to pass around."""

import functools
import os
from collections import deque
from contextlib import ExitStack

from returnn_runtime.config import get_global_config, read_options
from returnn_runtime.file_cache import CacheOptions, FileCache

_MAX_HOLDS = 128  # each is an open file
_holds: deque[ExitStack] = deque()


def configured_file_cache() -> FileCache:
    """The cache that the running config's `file_cache_opts` describe, or the default one."""
    values = get_global_config(return_empty_if_none=True).typed_value("file_cache_opts") or {}
    return _cache_with(read_options(CacheOptions, values, 'config["file_cache_opts"]'))


def cf(filename: str | os.PathLike[str]) -> str:
    """The path of a local copy of `filename`. With no way to give it back, the latest 128 copies stay held."""
    hold = ExitStack()
    path = hold.enter_context(configured_file_cache().hold(filename))
    _holds.append(hold)
    if len(_holds) > _MAX_HOLDS:
        _holds.popleft().close()
    return path


@functools.cache
def _cache_with(options: CacheOptions) -> FileCache:
    return FileCache(options)
