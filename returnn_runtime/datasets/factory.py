"""From a config's dataset dict to a `Dataset`."""

import inspect
import os
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from importlib import import_module
from typing import Any

from returnn_runtime.config import get_global_config
from returnn_runtime.datasets.context import Context
from returnn_runtime.datasets.interface import Dataset
from returnn_runtime.datasets.native import NativeDataset
from returnn_runtime.datasets.ordering import WHOLE
from returnn_runtime.datasets.walked import as_native
from returnn_runtime.datasets.wrapping import Borrowed
from returnn_runtime.errors import ConfigError
from returnn_runtime.file_cache import FileCache
from returnn_runtime.formats.literals import parse_literal
from returnn_runtime.workers import Workers

# By module name, since datasets that wrap others import this module, and a worker needs only a few.
_MODULES = {
    "AnythingDataset": "anything",
    "CombinedDataset": "combined",
    "ConcatDataset": "chained",
    "ConcatSeqsDataset": "concat",
    "DistributeFilesDataset": "distribute_files",
    "DummyDataset": "generating",
    "DummyDatasetMultipleSequenceLength": "generating",
    "HDFDataset": "hdf",
    "LmDataset": "lm",
    "MapDatasetWrapper": "map_style",
    "MetaDataset": "meta",
    "MultiProcDataset": "multi_proc",
    "OggZipDataset": "ogg_zip",
    "PostprocessingDataset": "postprocessing",
    "StaticDataset": "static",
    "Task12AXDataset": "generating",
    "TextDictDataset": "text_dict",
    "VariableDataset": "variable",
}
CLASS_NAMES = list(_MODULES)


def init_dataset(
    kwargs: Any,
    extra_kwargs: Mapping[str, Any] | None = None,
    default_kwargs: Mapping[str, Any] | None = None,
    *,
    parent_dataset: Dataset | None = None,
    file_cache: FileCache | None = None,
    context: Context | None = None,
) -> Any:
    """The dataset that a dict with `class`, or a function that returns one, describes. Close it when done.

    `extra_kwargs` beat the dict's own options, and those beat `default_kwargs`.
    """
    given = {**(default_kwargs or {}), **(extra_kwargs or {})}
    label = f"dataset {given['name']!r}" if given.get("name") else "A dataset"
    context = context or (parent_dataset.context if parent_dataset else Context.of_process())
    if isinstance(spec := resolve(kwargs, label), Dataset):
        if context.part != WHOLE and spec.context.part != context.part:
            raise ConfigError(f"{label} is open already, so it cannot be divided among ranks or workers. Give a dict.")
        return spec
    options = {**(default_kwargs or {}), **spec, **(extra_kwargs or {})}
    cls = get_dataset_class(options.pop("class"), label)
    try:
        inspect.signature(cls).bind(**options)
    except TypeError as error:
        raise ConfigError(f"{label} ({cls.__name__}): {error}.") from None
    dataset = cls.__new__(cls)
    dataset.context = replace(context, file_cache=file_cache) if file_cache else context
    with ExitStack() as on_failure:
        on_failure.callback(dataset.resources.close)
        for key in options.keys() - cls.self_cached_options:
            options[key] = dataset.context.localize(options[key], dataset.resources)
        cls.__init__(dataset, **options)
        dataset.initialize()
        on_failure.pop_all()
    return parent_dataset.resources.enter_context(dataset) if parent_dataset else dataset


def open_native(spec: Any, context: Context, workers: Workers | None = None, **defaults: Any) -> NativeDataset:
    """Any dataset as one that gives whole epochs. `workers` are those of the process that it is opened in."""
    context = replace(context, workers=workers) if workers else context
    dataset = as_native(init_dataset(spec, default_kwargs=defaults, context=context))
    return Borrowed(dataset) if isinstance(spec, Dataset) else dataset


def open_longest_first(spec: Any, context: Context, **defaults: Any) -> NativeDataset:
    """Like `open_native`, but ordered by falling length if the dataset knows its lengths."""
    dataset = init_dataset(spec, default_kwargs=defaults, context=context)
    if dataset.supports_seq_order_sorting():
        dataset.seq_ordering = "sorted_reverse"
    return as_native(dataset)


def resolve(spec: Any, label: str) -> Any:
    """A dict with `class`, or a dataset, from these or from RETURNN's other spellings."""
    if isinstance(spec, Dataset) or (isinstance(spec, Mapping) and "class" in spec):
        return spec
    if callable(spec):
        return resolve(spec(), label)
    if isinstance(spec, str | os.PathLike) and (text := os.fspath(spec)):
        if text.startswith("{"):
            return resolve(parse_literal(text, label), label)
        if text.startswith("config:"):  # code in a config, like all else there
            return resolve(eval(text.removeprefix("config:"), {}, get_global_config().typed_dict), label)
        return {"class": "HDFDataset", "files": [file for file in text.split(",") if file]}
    raise ConfigError(f'{label} must be a dict with "class", but is {spec!r:.200}.')


def get_dataset_class(name: Any, label: str = "A dataset") -> type[Dataset]:
    if isinstance(name, type) and issubclass(name, Dataset):
        return name
    if not isinstance(name, str) or name not in _MODULES:
        raise ConfigError(
            f"{label}: the class {name!r} is not supported. There are {', '.join(_MODULES)}, and your own subclasses "
            "of Dataset, given as the class itself."
        )
    cls: type[Dataset] = getattr(import_module(f"{__package__}.{_MODULES[name]}"), name)
    return cls
