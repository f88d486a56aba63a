"""A corpus too large to open at once: each epoch reads its own share of the files."""

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from typing import Any

from returnn_runtime.datasets.base import Dataset, Selection
from returnn_runtime.datasets.factory import init_dataset
from returnn_runtime.datasets.hdf import HDFDataset
from returnn_runtime.errors import ConfigError, DataError
from returnn_runtime.file_cache.cached_file import CachedFile, map_leaves
from returnn_runtime.formats.hdf_reader import HdfFile, StreamSpec
from returnn_runtime.formats.literals import parse_literal, read_lines, read_text
from returnn_runtime.log import DETAIL, logger
from returnn_runtime.upstream import known_as


@known_as("returnn.datasets.distrib_files")
class DistributeFilesDataset(Dataset):
    """Cuts `files` into `partition_epoch` shares of about equal bytes. `get_sub_epoch_dataset` says how to read one.

    An entry of `files` is a path, or a list, tuple or dict of paths that belong together. A `CachedFile` among
    them is copied only for its own epoch: `get_sub_epoch_dataset` gets its name, and that name is cached in the result.
    """

    self_cached_options = frozenset({"files"})

    def __init__(self, *, files: Any, get_sub_epoch_dataset: Callable[[list[Any]], Any], **options: Any) -> None:
        super().__init__(**options)
        self._cached_names: set[str] = set()
        self.files = map_leaves(_file_list(files), self._unmark)
        self.get_sub_epoch_dataset = get_sub_epoch_dataset
        if self.ordering.seq_ordering not in ("default", "random") or self.ordering.repeat_epoch > 1:
            raise ConfigError(
                f'{self}: the order of the files is "default" or "random", without repeat_epoch, but seq_ordering is '
                f"{self.ordering.seq_ordering!r}. Sequences are ordered in get_sub_epoch_dataset."
            )
        if len(self.files) < self.ordering.partition_epoch:
            raise ConfigError(
                f"{self}: partition_epoch is {self.ordering.partition_epoch}, but there are {len(self.files)} files."
            )
        try:
            self._sizes = [sum(map(os.path.getsize, _paths_in(entry))) for entry in self.files]
        except OSError as error:
            # A mistake in get_sub_epoch_dataset comes first: it will still be there once the files are.
            with suppress(DataError, OSError):
                self._open(self.files[:1]).close()
            raise DataError(f"{self}: cannot read {error.filename}: {error.strerror}.") from None
        self._share = self.resources.enter_context(ExitStack())

    def files_for(self, epoch: int) -> list[Any]:
        order = list(range(len(self.files)))
        if self.ordering.seq_ordering == "random":
            self.ordering.generator(epoch).shuffle(order)
        bins = balanced_bins([self._sizes[index] for index in order], self.ordering.partition_epoch)
        return [self.files[order[place]] for place in bins[(epoch - 1) % len(bins)]]

    def select(self, epoch: int) -> Selection:
        files = self.files_for(epoch)
        logger.log(DETAIL, "Epoch %d of %s reads %s", epoch, self, files)
        self._share.close()  # first, so that the cache may evict the last share to make room for this one
        return self._share.enter_context(self._open(files)).select(self.ordering.full_epoch(epoch))

    def describe(self) -> Iterator[tuple[str, Mapping[str, StreamSpec]]]:
        with self._open(self.files[:1]) as sample:
            yield from sample.describe()
            entries_are_hdf = isinstance(sample, HDFDataset) and sample.files == list(_paths_in(self.files[0]))
        # Looked at where they lie: a damaged file should not wait for its epoch, nor be copied for this.
        for entry in self.files[1:] if entries_are_hdf else ():
            for path in _paths_in(entry):
                with closing(HdfFile(path)) as file:
                    if file.num_seqs:
                        yield file.name, file.specs

    def _open(self, files: list[Any]) -> Dataset:
        spec = self.get_sub_epoch_dataset(files)
        if not isinstance(spec, dict) or "seq_ordering" not in spec or spec.get("partition_epoch") not in (None, 1):
            raise ConfigError(
                f"{self}: get_sub_epoch_dataset must return a dataset dict with seq_ordering and without "
                f"partition_epoch, but returned {spec!r:.200}."
            )
        defaults = {"name": self.name, "random_seed_offset": self.ordering.random_seed_offset}
        return init_dataset(map_leaves(spec, self._mark), default_kwargs=defaults, file_cache=self.file_cache)

    def _unmark(self, path: Any) -> Any:
        if not isinstance(path, CachedFile):
            return path
        self._cached_names.add(name := os.fspath(path.filename))
        return name

    def _mark(self, value: Any) -> Any:
        return CachedFile(value) if isinstance(value, str) and value in self._cached_names else value


def balanced_bins(sizes: Sequence[int], count: int) -> list[list[int]]:
    """The indices of `sizes`, cut into `count` runs of about equal total, none of them empty."""
    bins: list[list[int]] = [[]]
    unseen, filled = sum(sizes), 0
    target = unseen / count
    for index, size in enumerate(sizes):
        unseen -= size
        bins_to_come = count - len(bins)
        is_needed_later = len(sizes) - index <= bins_to_come
        if not is_needed_later and (not bins_to_come or filled + size <= target):
            bins[-1].append(index)
            filled += size
            continue
        if not is_needed_later and (not bins[-1] or abs(filled + size - target) <= abs(filled - target)):
            bins[-1].append(index)
            bins.append([])
            filled = 0
        else:
            bins.append([index])
            filled = size
        target = unseen / bins_to_come
    return bins


def _file_list(files: Any) -> list[Any]:
    if isinstance(files, CachedFile):  # a list file is read only once
        files = files.filename
    if callable(files):
        files = files()
    elif isinstance(files, str | os.PathLike):
        files = _read_file_list(os.fspath(files))
    if not isinstance(files, list | tuple):
        raise ConfigError(f"`files` must be a list, a function that returns one, or a list file, not {files!r:.200}.")
    return list(files)


def _read_file_list(path: str) -> Any:
    match os.path.splitext(path)[1].lower():
        case ".txt":
            return [line for line in read_lines(path) if not line.startswith("#")]
        case ".py":
            return parse_literal(read_text(path), path)
        case ".json":
            try:
                return json.loads(read_text(path))
            except json.JSONDecodeError as error:
                raise DataError(f"{path}, line {error.lineno}: not valid JSON: {error.msg}.") from None
    raise ConfigError(f"{path}: a list of files must end in .txt, .json or .py. For a single file, write [path].")


def _paths_in(entry: Any) -> Iterator[str]:
    if isinstance(entry, dict | list | tuple):
        for item in entry.values() if isinstance(entry, dict) else entry:
            yield from _paths_in(item)
    else:
        yield os.fspath(entry)
