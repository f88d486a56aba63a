"""What every dataset offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from returnn_runtime.config import read_options
from returnn_runtime.datasets.ordering import Indices, Ordering
from returnn_runtime.errors import ConfigError
from returnn_runtime.file_cache import FileCache
from returnn_runtime.formats.hdf_reader import StreamSpec

_WITHOUT_EFFECT = {"cache_byte_size", "estimated_num_seqs", "buffer_size", "preload_next_n_sub_epochs", "sharding_fix"}
_OFF = {"window": 1, "chunking": "0", "_num_shards": 1}


class Sequences(Protocol):
    """Random access to stored sequences, many at a time."""

    @property
    def lengths(self) -> Mapping[str, Indices]:
        """For each key, the length of every sequence."""

    def gather(self, key: str, indices: Indices) -> NDArray[Any]:
        """The chosen sequences as one array, padded with zeros."""

    def tags(self, indices: Indices) -> list[str]: ...


@dataclass(frozen=True)
class Selection:
    """One epoch: the indices into `sequences`, in the order in which they are visited."""

    sequences: Sequences
    order: Indices


class Dataset(ABC):
    """A source of epochs. `select` is the whole interface; the methods below it walk an epoch as in RETURNN."""

    can_sort: ClassVar[bool] = False
    """Whether an epoch can be ordered by length."""

    self_cached_options: ClassVar[frozenset[str]] = frozenset()
    """Options whose `CachedFile`s the dataset resolves itself, so that its errors can name the originals."""

    def __init__(self, *, name: str | None = None, file_cache: FileCache | None = None, **options: Any) -> None:
        self.name = name or type(self).__name__
        self.file_cache = file_cache or FileCache()
        self.resources = ExitStack()
        """What `close` gives back: open files, and holds in the file cache."""
        own = {field.name: options.pop(field.name, None) for field in fields(Ordering)}
        for key, value in options.items():
            if key not in _WITHOUT_EFFECT and value and value != _OFF.get(key):
                raise ConfigError(f"{self}: the option {key!r} is not supported by {type(self).__name__}.")
        self.ordering = read_options(Ordering, own, str(self))
        self.epoch: int | None = None
        self._selection: Selection | None = None

    def __str__(self) -> str:
        return f"dataset {self.name!r}"

    @abstractmethod
    def select(self, epoch: int) -> Selection:
        """The sequences of `epoch`, counted from 1. They can be read until the next call."""

    @abstractmethod
    def describe(self) -> Iterator[tuple[str, Mapping[str, StreamSpec]]]:
        """Each file's name and what it holds, for checks before the first epoch."""

    def close(self) -> None:
        self.resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def initialize(self) -> None:  # noqa: B027
        """A dataset is ready once it is made."""

    def init_seq_order(self, epoch: int | None = None) -> bool:
        self.epoch, self._selection = epoch, self.select(epoch or 1)
        return True

    @property
    def num_seqs(self) -> int:
        return len(self._current.order)

    def is_less_than_num_seqs(self, n: int) -> bool:
        return n < self.num_seqs

    def load_seqs(self, start: int, end: int) -> None:  # noqa: B027
        """Sequences are read when they are asked for."""

    def get_data_keys(self) -> list[str]:
        return next((list(specs) for _, specs in self.describe()), [])

    def get_data(self, seq_idx: int, key: str) -> NDArray[Any]:
        return np.asarray(self._current.sequences.gather(key, self._current.order[[seq_idx]])[0])

    def get_tag(self, seq_idx: int) -> str:
        return self._current.sequences.tags(self._current.order[[seq_idx]])[0]

    @property
    def _current(self) -> Selection:
        if self._selection is None:
            raise RuntimeError(f"{self}: call init_seq_order(epoch) first.")
        return self._selection
