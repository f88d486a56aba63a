"""The file cache as users' code reaches it: set up by the running config, with no handle to pass around."""

import functools
import json
import os
from dataclasses import replace
from typing import Any

from returnn_runtime.config import Config, get_global_config, read_options
from returnn_runtime.errors import ConfigError
from returnn_runtime.file_cache import CacheOptions, FileCache

OPTIONS_VARIABLE = "RETURNN_FILE_CACHE_OPTS"  # fits the cache to a machine without touching the config


def configured_file_cache(config: Config | None = None) -> FileCache:
    """The cache that the `file_cache_opts` of `config`, or of the running config, describe; or the default one."""
    config = get_global_config(return_empty_if_none=True) if config is None else config
    where, values = 'config["file_cache_opts"]', config.typed_value("file_cache_opts") or {}
    if not isinstance(values, dict):
        raise ConfigError(f"{where} is {values!r}, but must be a dict.")
    overrides = _overrides()
    local = read_options(CacheOptions, overrides, f"${OPTIONS_VARIABLE}")
    options = read_options(CacheOptions, values, where)
    return _cache_with(replace(options, **{name: getattr(local, name) for name in overrides}))


def cf(filename: str | os.PathLike[str]) -> str:
    """The path of a local copy of `filename`. With no way to give it back, it is held until the process ends."""
    return configured_file_cache().get_file(filename)


def _overrides() -> dict[str, Any]:
    text = os.environ.get(OPTIONS_VARIABLE) or "{}"
    try:
        values = json.loads(text)
    except ValueError:
        values = None
    if not isinstance(values, dict):
        raise ConfigError(f'${OPTIONS_VARIABLE} is {text!r}, but must be a JSON object such as {{"max_bytes": 1e11}}.')
    return values


@functools.cache
def _cache_with(options: CacheOptions) -> FileCache:
    return FileCache(options)
