"""From a config's dataset dict to a `Dataset`."""

import inspect
from collections.abc import Mapping
from contextlib import ExitStack
from importlib import import_module
from typing import Any

from returnn_runtime.cache_manager import configured_file_cache
from returnn_runtime.datasets.base import Dataset
from returnn_runtime.errors import ConfigError
from returnn_runtime.file_cache import FileCache
from returnn_runtime.file_cache.cached_file import localize

# By module name, since datasets that wrap others import this module.
_MODULES = {"HDFDataset": "hdf", "DistributeFilesDataset": "distribute_files"}


def init_dataset(
    kwargs: Any,
    extra_kwargs: Mapping[str, Any] | None = None,
    default_kwargs: Mapping[str, Any] | None = None,
    *,
    file_cache: FileCache | None = None,
) -> Dataset:
    """The dataset that a dict with `class`, or a function that returns one, describes. Close it when done.

    `extra_kwargs` beat the dict's own options, and those beat `default_kwargs`.
    """
    if isinstance(kwargs, Dataset):
        return kwargs
    if callable(kwargs):
        return init_dataset(kwargs(), extra_kwargs, default_kwargs, file_cache=file_cache)
    label = f"dataset {name!r}" if (name := (default_kwargs or {}).get("name")) else "A dataset"
    if not isinstance(kwargs, Mapping) or "class" not in kwargs:
        raise ConfigError(f'{label} must be a dict with "class", but is {kwargs!r:.200}.')
    options = {**(default_kwargs or {}), **kwargs, **(extra_kwargs or {})}
    cls = _dataset_class(options.pop("class"), label)
    try:
        inspect.signature(cls).bind(**options)
    except TypeError as error:
        raise ConfigError(f"{label} ({cls.__name__}): {error}.") from None
    cache = file_cache or configured_file_cache()
    with ExitStack() as holds:
        for key in options.keys() - cls.self_cached_options:
            options[key] = localize(options[key], cache, holds)
        dataset = cls(**options, file_cache=cache)
        dataset.resources.enter_context(holds.pop_all())
    return dataset


def _dataset_class(name: Any, label: str) -> type[Dataset]:
    if isinstance(name, type) and issubclass(name, Dataset):
        return name
    if not isinstance(name, str) or name not in _MODULES:
        raise ConfigError(f"{label}: the class {name!r} is not supported. There are: {', '.join(_MODULES)}.")
    cls: type[Dataset] = getattr(import_module(f"{__package__}.{_MODULES[name]}"), name)
    return cls
