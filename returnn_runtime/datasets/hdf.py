"""A dataset of HDF files."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any

import numpy as np
from numpy.typing import NDArray

from returnn_runtime.datasets.base import Dataset, Selection
from returnn_runtime.datasets.ordering import Indices
from returnn_runtime.errors import ConfigError, DataError
from returnn_runtime.file_cache.cached_file import CachedFile, localize
from returnn_runtime.formats.hdf_reader import HdfFile, StreamSpec
from returnn_runtime.formats.literals import read_lines
from returnn_runtime.upstream import known_as

_PRELOAD_BYTES = 256 << 20


class HdfSequences:
    """The sequences of several files, numbered through. The first file decides which keys there are."""

    def __init__(self, files: Sequence[HdfFile]) -> None:
        self.files = [file for file in files if file.num_seqs]
        if not self.files:
            raise DataError(f"There are no sequences in {', '.join(file.name for file in files)}.")
        first = self.files[0]
        self.specs = first.specs
        for file in self.files[1:]:
            for key, spec in self.specs.items():
                if (other := file.specs.get(key)) != spec:
                    raise DataError(f"{file.name} has {other} under {key!r}, but {first.name} has {spec}.")
        streams = {key: [file.streams[key] for file in self.files] for key in self.specs}
        self.lengths = {key: np.concatenate([stream.lengths for stream in streams[key]]) for key in streams}
        self._firsts = np.cumsum([0, *(file.num_seqs for file in self.files)])
        self._to_preload = {
            key for key in streams if 0 < sum(stream.unmapped_bytes for stream in streams[key]) <= _PRELOAD_BYTES
        }
        self._read_before: set[str] = set()

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def gather(self, key: str, indices: Indices) -> NDArray[Any]:
        if key in self._to_preload and key in self._read_before:  # a single batch is not worth it
            self._to_preload.remove(key)
            for file in self.files:
                file.streams[key].preload()
        self._read_before.add(key)
        spec = self.specs[key]
        shape = (len(indices), self.lengths[key][indices].max(initial=0), *spec.row_shape)
        batch = np.full(shape, "", dtype=object) if spec.dtype == "string" else np.zeros(shape, spec.dtype)
        for file, slots, own in self._by_file(indices):
            file.streams[key].copy_into(batch, slots, own)
        return batch

    def tags(self, indices: Indices) -> list[str]:
        tags = np.empty(len(indices), dtype=object)
        for file, slots, own in self._by_file(indices):
            tags[slots] = file.tags(own)
        return list(tags)

    def _by_file(self, indices: Indices) -> Iterator[tuple[HdfFile, Indices, Indices]]:
        """Each file concerned, with the places of its sequences in `indices` and their numbers within it."""
        if len(self.files) == 1:
            yield self.files[0], np.arange(len(indices)), indices
            return
        owners = np.searchsorted(self._firsts, indices, side="right") - 1
        for owner in set(owners.tolist()):
            slots = np.flatnonzero(owners == owner)
            yield self.files[owner], slots, indices[slots] - self._firsts[owner]


@known_as("returnn.datasets.hdf")
class HDFDataset(Dataset):
    """The sequences of `files`. Orderings go by the length of `data`, or else of the first key."""

    can_sort = True
    self_cached_options = frozenset({"files"})

    def __init__(
        self,
        files: Sequence[str | os.PathLike[str] | CachedFile],
        use_cache_manager: bool = False,
        *,
        seq_list_filter_file: str | os.PathLike[str] | None = None,
        unique_seq_tags: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        if not isinstance(files, list | tuple) or not files:
            raise ConfigError(f"{self}: `files` must be a list of at least one path, but is {files!r}.")
        self.files = [os.fspath(file.filename if isinstance(file, CachedFile) else file) for file in files]
        self._unique = unique_seq_tags
        self._wanted_tags = None if seq_list_filter_file is None else set(read_lines(seq_list_filter_file))
        with self.resources:
            opened = []
            for name, file in zip(self.files, files, strict=True):
                path = localize(CachedFile(name) if use_cache_manager else file, self.file_cache, self.resources)
                opened.append(self.resources.enter_context(closing(HdfFile(path, name))))
            self.sequences = HdfSequences(opened)
            kept = self.resources.pop_all()
        self.resources = kept

    def select(self, epoch: int) -> Selection:
        order = self.ordering.full_order(next(iter(self.sequences.lengths.values())), epoch)
        if self._unique:
            order = order[np.sort(np.unique(self.sequences.tags(order), return_index=True)[1])]
        order = self.ordering.part(order, epoch)
        if self._wanted_tags is not None:
            order = order[np.array([tag in self._wanted_tags for tag in self.sequences.tags(order)], dtype=bool)]
        return Selection(self.sequences, order)

    def describe(self) -> Iterator[tuple[str, Mapping[str, StreamSpec]]]:
        yield self.sequences.files[0].name, self.sequences.specs  # the others were found to be alike

    @property
    def labels(self) -> dict[str, list[str]]:
        return self.sequences.files[0].labels

    def get_total_num_seqs(self) -> int:
        return len(self.sequences)

    def get_all_tags(self) -> list[str]:
        return self.sequences.tags(np.arange(len(self.sequences)))
