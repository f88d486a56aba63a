"""The options that the datasets of files share: their files, and a vocabulary."""

import os
from collections.abc import Mapping
from typing import Any

from returnn_runtime.datasets.base import DatasetBase
from returnn_runtime.datasets.context import source_of
from returnn_runtime.errors import ConfigError, DataError
from returnn_runtime.file_cache import CachedFile
from returnn_runtime.vocabulary import Vocabulary

File = str | os.PathLike[str] | CachedFile


def file_list(value: Any, option: str) -> list[File]:
    files = list(value) if isinstance(value, list | tuple) else [value]
    if not files or not all(isinstance(file, str | os.PathLike | CachedFile) for file in files):
        raise ConfigError(f"{option} must be a path or a list of at least one, but is {value!r:.200}.")
    return files


def local_path(dataset: DatasetBase, file: File, use_cache_manager: bool) -> str:
    """Where to read `file` until the dataset is closed."""
    if not os.path.isfile(name := source_of(file)):
        raise DataError(f"{dataset}: {name} {'is not a regular file' if os.path.exists(name) else 'does not exist'}.")
    return source_of(dataset.context.localize(CachedFile(name) if use_cache_manager else file, dataset.resources))


def vocabulary_of(value: object, option: str) -> Vocabulary:
    if isinstance(value, Vocabulary):
        return value
    if not isinstance(value, Mapping):
        raise ConfigError(f"{option} must be a Vocabulary or a dict of its options, but is {value!r:.100}.")
    return Vocabulary.create_vocab(**value)
