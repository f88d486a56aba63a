import contextlib
import functools
import os
import shutil
import time
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from merope.delayed import try_get
from merope.environment import EnvironmentModifier
from merope.paths import find_paths
from merope.requirements import gigabytes, hours
from merope.shell import sh
from merope.workspace import current

__all__ = [
    "EnvironmentModifier",
    "cache_result",
    "execute_in_dir",
    "extract_paths",
    "finished_results_cache",
    "hardlink_or_copy",
    "sh",
    "sis_hash",
    "str_to_GB",
    "str_to_hours",
    "try_get",
]

execute_in_dir = contextlib.chdir
extract_paths = find_paths
finished_results_cache = SimpleNamespace(reset=lambda: None)  # Merope keeps no such cache, so none can be stale
str_to_GB = gigabytes
str_to_hours = hours


def sis_hash(obj: Any) -> str:
    return current().settings.SIS_HASH(obj)


def hardlink_or_copy(src: str, dst: str) -> None:
    """Copy a folder, with hard links where the file system allows them."""

    def link_or_copy(source: str, destination: str) -> None:
        try:
            os.link(source, destination)
        except FileExistsError:
            pass
        except OSError:
            shutil.copy2(source, destination)

    shutil.copytree(src, dst, copy_function=link_or_copy, dirs_exist_ok=True)


def cache_result(cache_time: float = 30, force_update: str | None = None) -> Callable[..., Callable[..., Any]]:
    """A decorator that keeps each result for that many seconds. The keyword named by `force_update` renews it."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        results: dict[str, tuple[float, Any]] = {}

        @functools.wraps(function)
        def cached(*args: Any, **kwargs: Any) -> Any:
            is_forced = force_update and kwargs.pop(force_update, False)
            key = repr((args, kwargs))
            if is_forced or key not in results or time.monotonic() > results[key][0]:
                results[key] = (time.monotonic() + cache_time, function(*args, **kwargs))
            return results[key][1]

        return cached

    return decorate
