"""The config of this process, for users' callbacks. The runtime's own parts are handed their options instead."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from returnn_runtime.config.source import Config
from returnn_runtime.errors import ConfigError

# Not a context variable: threads that users start must see it too.
_stack: list[Config | None] = [None]


def get_global_config(
    *, raise_exception: bool = True, auto_create: bool = False, return_empty_if_none: bool = False
) -> Any:
    """The `Config` of the running task. The flags say what to do outside one."""
    if _stack[-1] is None and auto_create:
        set_global_config(Config())
    if _stack[-1] is not None:
        return _stack[-1]
    if return_empty_if_none:
        return Config()
    if raise_exception:
        raise ConfigError("No config is loaded in this process. Run one, or call set_global_config() first.")
    return None


def set_global_config(config: Config | None) -> None:
    _stack[-1] = config


@contextmanager
def as_global_config(config: Config) -> Iterator[Config]:
    _stack.append(config)
    try:
        yield config
    finally:
        _stack.pop()
