"""A corpus too large to open at once: each epoch reads its own share of the files."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from returnn_runtime.datasets.context import source_of
from returnn_runtime.datasets.epochs import Epoch
from returnn_runtime.datasets.factory import open_native
from returnn_runtime.datasets.file_lists import balanced_bins, file_list, paths_in
from returnn_runtime.datasets.native import NativeDataset
from returnn_runtime.datasets.specs import Specs
from returnn_runtime.errors import ConfigError, DataError
from returnn_runtime.file_cache import CachedFile, Prefetch
from returnn_runtime.file_cache.cached_file import map_leaves
from returnn_runtime.formats.hdf_reader import HdfFile
from returnn_runtime.log import DETAIL, logger
from returnn_runtime.upstream import known_as
from returnn_runtime.workers import OwnRandomState

_ORDERING_OPTIONS = {"seq_ordering", "seq_order_control_dataset", "map_seq_stream", "get_dataset"}


@known_as("returnn.datasets.distrib_files")
class DistributeFilesDataset(NativeDataset):
    """Cuts `files` into shares of about equal bytes, one per shard and epoch. `get_sub_epoch_dataset` reads one.

    An entry of `files` is a path, or a list, tuple or dict of paths that belong together. A `CachedFile` among
    them is copied only for its own epoch: `get_sub_epoch_dataset` gets its name, and that name is cached in the result.
    While an epoch is read, the cached files of the next `preload_next_n_sub_epochs` are copied.
    """

    self_cached_options = frozenset({"files"})

    def __init__(
        self,
        *,
        files: Any,
        get_sub_epoch_dataset: Callable[[list[Any]], Any],
        preload_next_n_sub_epochs: int | None = None,
        distrib_shard_files: bool = False,
        buffer_size: int = 1,
        use_worker_proc: bool = True,
        sharding_fix: bool | None = None,
        **options: Any,
    ) -> None:
        """The last three options have no effect: there is no process for each epoch, and no second sharding."""
        super().__init__(**options)
        if distrib_shard_files:
            self.context = self.context.split_over_ranks()
        self._cached_names: set[str] = set()
        self.files = map_leaves(file_list(files), self._unmark)
        self.get_sub_epoch_dataset = get_sub_epoch_dataset
        self._epochs_ahead = 1 if preload_next_n_sub_epochs is None else preload_next_n_sub_epochs
        self._check_options()
        self._coming: dict[int, tuple[Any, Prefetch]] = {}
        self._share = self.resources.enter_context(ExitStack())
        self.resources.callback(self._expect_only, ())
        try:
            self._sizes = [sum(map(os.path.getsize, paths_in(entry))) for entry in self.files]
        except OSError as error:
            # A mistake in get_sub_epoch_dataset comes first: it will still be there once the files are.
            with suppress(DataError, OSError):
                self._sample  # noqa: B018
            raise DataError(f"{self}: cannot read {error.filename}: {error.strerror}.") from None
        self.is_planned = self._sample.is_planned

    def files_for(self, epoch: int) -> list[Any]:
        order, part = list(range(len(self.files))), self.context.part
        if self.seq_ordering == "random":
            self.ordering.generator(epoch).shuffle(order)
        bins = balanced_bins([self._sizes[index] for index in order], part.count * self.partition_epoch)
        own = bins[part.index * self.partition_epoch + (epoch - 1) % self.partition_epoch]
        return [self.files[order[place]] for place in own]

    def select(self, epoch: int) -> Epoch:
        self._share.close()  # first, so that the cache may evict the last share to make room for this one
        ahead = range(epoch + 1, epoch + 1 + self._epochs_ahead)
        self._expect_only([epoch, *ahead])
        spec = self._coming[epoch][0] if epoch in self._coming else self._spec_for(epoch)
        share = self._share.enter_context(open_native(spec, self.context.undivided(), name=self.name))
        selected = share.select(self.ordering.full_epoch(epoch))
        self._expect_only(ahead)  # the share holds its own files by now
        for number in ahead:
            if number not in self._coming:
                spec = self._spec_for(number)
                sources = self._cached_in(spec) if self.context.makes_copies else ()
                self._coming[number] = spec, self.context.file_cache.prefetch(sources)
        return replace(selected, corpus_order=None)

    def describe(self) -> Iterator[tuple[str, Specs]]:
        described = list(self._sample.describe())
        stored = {name for name, specs in described if any(spec.is_stored for spec in specs.values())}
        yield from described
        self._require_alike(stored)

    @cached_property
    def specs(self) -> Specs:
        return self._sample.specs

    @cached_property
    def labels(self) -> dict[str, list[str]]:
        return self._sample.labels

    @cached_property
    def _sample(self) -> NativeDataset:
        """The first entry alone, read where it lies."""
        context = replace(self.context.undivided(), makes_copies=False)
        return self.resources.enter_context(open_native(self._checked_spec(self.files[:1]), context, name=self.name))

    def _expect_only(self, epochs: Collection[int]) -> None:
        for epoch in self._coming.keys() - epochs:
            self._coming.pop(epoch)[1].close()

    def _require_alike(self, hdf_files: set[str]) -> None:
        """A damaged HDF file should not wait for its epoch, nor be copied for this."""
        for first, *others in zip(*(paths_in(entry) for entry in self.files), strict=False):
            if first in hdf_files:
                with closing(HdfFile(first)) as model:
                    for path in others:
                        with closing(HdfFile(path)) as file:
                            file.require_like(model)

    def _check_options(self) -> None:
        is_filtered = self.seq_tags_filter is not None or self.unique_seq_tags
        if self.seq_ordering not in ("default", "random") or self.repeat_epoch > 1 or is_filtered:
            raise ConfigError(
                f'{self}: the order of the files is "default" or "random", without repeat_epoch or filters, but '
                f"seq_ordering is {self.seq_ordering!r}. Sequences are ordered in get_sub_epoch_dataset."
            )
        if len(self.files) < self.partition_epoch * (shards := self.context.part.count):
            among = f" for each of {shards} ranks or workers" if shards > 1 else ""
            raise ConfigError(
                f"{self}: partition_epoch is {self.partition_epoch}{among}, but there are {len(self.files)} files."
            )

    def _spec_for(self, epoch: int) -> Any:
        files = self.files_for(epoch)
        logger.log(DETAIL, "Epoch %d of %s reads %s", epoch, self, files)
        with OwnRandomState(self.context.seed, self.random_seed_offset, epoch):
            return self._checked_spec(files)

    def _checked_spec(self, files: list[Any]) -> Any:
        spec = self.get_sub_epoch_dataset(files)
        options = list(_options_in(spec)) if isinstance(spec, dict) else []
        is_partitioned = any(key == "partition_epoch" and value not in (None, 1) for key, value in options)
        if is_partitioned or _ORDERING_OPTIONS.isdisjoint(key for key, _ in options):
            raise ConfigError(
                f"{self}: get_sub_epoch_dataset must return a dataset dict with seq_ordering and without "
                f"partition_epoch, but returned {spec!r:.200}."
            )
        return map_leaves(spec, self._mark)

    def _cached_in(self, spec: Any) -> Iterator[str]:
        for _, value in [(None, spec), *_options_in(spec)]:
            if isinstance(value, Mapping) and value.get("use_cache_manager"):
                yield from (leaf for _, leaf in _options_in(value) if isinstance(leaf, str) and leaf in self._names)
            elif isinstance(value, CachedFile):
                yield source_of(value)

    @cached_property
    def _names(self) -> set[str]:
        return set(paths_in(self.files))

    def _unmark(self, path: Any) -> Any:
        if not isinstance(path, CachedFile):
            return path
        self._cached_names.add(name := source_of(path))
        return name

    def _mark(self, value: Any) -> Any:
        return CachedFile(value) if isinstance(value, str) and value in self._cached_names else value


def _options_in(spec: Any) -> Iterator[tuple[Any, Any]]:
    """Every value at any depth, with its key or index."""
    if isinstance(spec, Mapping | list | tuple):
        for key, value in spec.items() if isinstance(spec, Mapping) else enumerate(spec):
            yield key, value
            yield from _options_in(value)
