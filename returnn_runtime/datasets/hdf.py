"""A dataset of HDF files."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from returnn_runtime.datasets.context import source_of
from returnn_runtime.datasets.corpus_options import File
from returnn_runtime.datasets.epochs import Selection
from returnn_runtime.datasets.native import NativeDataset
from returnn_runtime.datasets.ordering import Indices
from returnn_runtime.datasets.specs import KeySpec, Specs
from returnn_runtime.errors import ConfigError
from returnn_runtime.file_cache import CachedFile
from returnn_runtime.formats.hdf_reader import HdfFile
from returnn_runtime.formats.hdf_set import HdfSet
from returnn_runtime.upstream import known_as


@known_as("returnn.datasets.hdf")
class HDFDataset(NativeDataset):
    """The sequences of `files`. Orderings go by the length of `data`, or else of the first key."""

    is_planned = True
    self_cached_options = frozenset({"files"})

    def __init__(self, files: Sequence[File] | None = None, use_cache_manager: bool = False, **options: Any) -> None:
        super().__init__(**options)
        if files is not None and (not isinstance(files, list | tuple) or not files):
            raise ConfigError(f"{self}: `files` must be a list of at least one path, but is {files!r}.")
        self._use_cache_manager = use_cache_manager
        self.files: list[str] = []
        self._opened: list[HdfFile] = []
        for file in files or ():
            self.add_file(file)
        if files:
            self.sequences  # noqa: B018  # checks that the files are alike

    def add_file(self, filename: File) -> None:
        name = source_of(filename)
        path = self.context.localize(CachedFile(name) if self._use_cache_manager else filename, self.resources)
        self._opened.append(self.resources.enter_context(closing(HdfFile(path, name))))
        self.files.append(name)
        for derived in ("sequences", "_tags", "_places"):
            vars(self).pop(derived, None)

    @cached_property
    def sequences(self) -> HdfSet:
        if not self._opened:
            raise ConfigError(f"{self} has no `files`.")
        return HdfSet(self._opened)

    def take(self, epoch: int, order: Indices) -> Selection:
        return Selection(self.sequences, order, order)

    def sort_lengths(self) -> Indices:
        return next(iter(self.sequences.lengths.values()))

    def describe(self) -> Iterator[tuple[str, Specs]]:
        yield self.sequences.files[0].name, specs_of(self.sequences.files[0])  # the others were found to be alike

    @cached_property
    def labels(self) -> dict[str, list[str]]:
        """With an empty list for a key without names, which scripts pass on to a writer."""
        return {key: [] for key in self.specs} | self.sequences.files[0].labels

    def supports_seq_order_sorting(self) -> bool:
        return True

    def get_total_num_seqs(self, *, fast: bool = False) -> int:
        return len(self.sequences)

    def get_all_tags(self) -> list[str]:
        return self._tags

    def get_data_by_seq_tag(self, seq_tag: str, key: str) -> NDArray[Any]:
        return np.asarray(self.sequences.gather(key, np.array([self._places[seq_tag]]))[0])

    @cached_property
    def _tags(self) -> list[str]:
        return self.sequences.tags(np.arange(len(self.sequences)))

    @cached_property
    def _places(self) -> dict[str, int]:
        return {tag: place for place, tag in enumerate(self._tags)}


def specs_of(file: HdfFile) -> Specs:
    return {
        key: KeySpec(spec.dtype, (None, *spec.row_shape), spec.classes, is_stored=True)
        for key, spec in file.specs.items()
    }
