"""The options that every dataset has, and the order of an epoch that follows from them."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import fields, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from returnn_runtime.config import read_options
from returnn_runtime.datasets.context import Context
from returnn_runtime.datasets.ordering import Indices, Lengths, Ordering, Shard
from returnn_runtime.datasets.tag_files import Path, read_lengths, read_tags
from returnn_runtime.errors import ConfigError
from returnn_runtime.file_cache import FileCache
from returnn_runtime.log import logger

_WITHOUT_EFFECT = {"cache_byte_size", "chunking_variance", "min_chunk_size"}
_OFF = {"window": 1, "context_window": 1, "chunking": "0", "shuffle_frames_of_nseqs": 0}


class DatasetBase:
    """Close a dataset when it is no longer needed: it holds open files, and copies in the file cache."""

    self_cached_options: ClassVar[frozenset[str]] = frozenset()
    """Options whose `CachedFile`s the dataset resolves itself, or leaves to the datasets inside it."""

    def __init__(
        self,
        name: str | None = None,
        *,
        seq_ordering: str | Callable[..., str] | None = None,
        partition_epoch: int | None = None,
        repeat_epoch: int | None = None,
        fixed_random_seed: int | None = None,
        random_seed_offset: int | None = None,
        seq_list_filter_file: Path | None = None,
        unique_seq_tags: bool = False,
        seq_order_seq_lens_file: Path | None = None,
        estimated_num_seqs: int | None = None,
        file_cache: FileCache | None = None,
        _num_shards: int | None = None,
        _shard_index: int = 0,
        **others: Any,
    ) -> None:
        self.name = name or type(self).__name__
        self._refuse(others)
        if file_cache:
            self.context = replace(self.context, file_cache=file_cache)
        if random_seed_offset is not None:
            self.context = self.context.with_seed_offset(random_seed_offset)
        if _num_shards is not None:
            self.context = self.context.with_shard(Shard(_shard_index, _num_shards))
        self.seq_ordering, self.fixed_random_seed = seq_ordering or "default", fixed_random_seed
        self.partition_epoch, self.repeat_epoch = partition_epoch or 1, repeat_epoch or 1
        self.unique_seq_tags, self._lengths_file = unique_seq_tags, seq_order_seq_lens_file
        self.seq_tags_filter = None if seq_list_filter_file is None else set(read_tags(seq_list_filter_file))
        self._estimated_num_seqs = estimated_num_seqs
        self.ordering  # noqa: B018  # checks the options

    def __str__(self) -> str:
        return f"dataset {self.name!r}"

    @cached_property
    def context(self) -> Context:
        """`init_dataset` sets this before it calls the constructor, which a user's class need not know of."""
        return Context.of_process()

    @cached_property
    def resources(self) -> ExitStack:
        """What `close` gives back."""
        return ExitStack()

    @property
    def random_seed_offset(self) -> int:
        return self.context.random_seed_offset

    @property
    def ordering(self) -> Ordering:
        """Made anew each time, as scripts assign to `seq_ordering` and its like."""
        return read_options(Ordering, {field.name: getattr(self, field.name) for field in fields(Ordering)}, str(self))

    def arrange(self, epoch: int, count: int, lengths: Lengths) -> Indices:
        """This shard's sequences of `epoch`, out of `count`: ordered, made unique, cut, repeated and filtered."""
        ordering = self.ordering
        order = ordering.full_order(count, (lambda: self._listed_lengths) if self._lengths_file else lengths, epoch)
        if self.unique_seq_tags:
            order = order[np.sort(np.unique(np.asarray(self.get_all_tags())[order], return_index=True)[1])]
        context = self.context
        order = ordering.part(order, epoch, context.shard if context.deals_to_lanes else context.part)
        order = order if self.seq_tags_filter is None else order[self.passes_filter()[order]]
        return order[context.lane.index :: context.lane.count] if context.deals_to_lanes else order

    def passes_filter(self) -> NDArray[np.bool_]:
        """For each sequence, whether `seq_list_filter_file` lets it through."""
        wanted = self.seq_tags_filter
        return np.array([wanted is None or tag in wanted for tag in self.get_all_tags()], dtype=bool)

    def get_all_tags(self) -> Sequence[str]:
        raise NotImplementedError(f"{self} ({type(self).__name__}) cannot list its tags.")

    def close(self) -> None:
        self.resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def _listed_lengths(self) -> NDArray[Any]:
        assert self._lengths_file
        return read_lengths(self._lengths_file, self.get_all_tags())

    def _refuse(self, options: dict[str, Any]) -> None:
        for key, value in options.items():
            if key in _WITHOUT_EFFECT or (key in _OFF and (not value or value == _OFF[key])):
                continue
            if key != "chunking":
                raise ConfigError(f"{self}: the option {key!r} is not supported by {type(self).__name__}.")
            logger.warning(
                '%s: its own `chunking` does nothing with torch, as in RETURNN. Set config["chunking"].', self
            )
