"""Sequences of another dataset, joined in time."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from returnn_runtime.datasets.epoch_filter import EpochWiseFilter
from returnn_runtime.datasets.epochs import Features, Seq, Stream
from returnn_runtime.datasets.factory import open_native
from returnn_runtime.datasets.native import NativeDataset
from returnn_runtime.datasets.ordering import Indices
from returnn_runtime.datasets.specs import Specs
from returnn_runtime.datasets.tag_files import Path, read_lengths, read_tags
from returnn_runtime.errors import ConfigError, DataError
from returnn_runtime.upstream import known_as


@known_as("returnn.datasets.meta")
class ConcatSeqsDataset(NativeDataset):
    """Each line of `seq_list_file` has the tags of one joined sequence. The options on seams apply by key.

    A single value, such as the text under `raw`, cannot be joined: strings get a space between them.
    """

    self_cached_options = frozenset({"dataset"})

    def __init__(
        self,
        dataset: Any,
        seq_list_file: Path,
        seq_len_file: Path,
        seq_tag_delim: str = ";",
        remove_in_between_postfix: Mapping[str, int] | None = None,
        repeat_in_between_last_frame_up_to_multiple_of: Mapping[str, int] | None = None,
        pad_narrow_data_to_multiple_of_target_len: Mapping[str, tuple[str, int]] | None = None,
        use_cache_manager: bool = False,
        epoch_wise_filter: Any = None,
        **options: Any,
    ) -> None:
        """`use_cache_manager` has no effect: the two files are read once."""
        super().__init__(**options)
        self._postfixes = remove_in_between_postfix or {}
        self._multiples = repeat_in_between_last_frame_up_to_multiple_of or {}
        self._ratios = pad_narrow_data_to_multiple_of_target_len or {}
        self._filter = EpochWiseFilter.of(epoch_wise_filter)
        self.dataset = self.resources.enter_context(open_native(dataset, self.context, name=f"{self.name}_subdataset"))
        self._tags = read_tags(seq_list_file)
        if not self._tags:
            raise DataError(f"{seq_list_file} lists no sequences for {self}.")
        groups = [tag.split(seq_tag_delim) for tag in self._tags]
        members = [tag for group in groups for tag in group]
        self._counts = np.array(list(map(len, groups)))
        self._firsts = np.cumsum(self._counts) - self._counts
        self._lengths = np.add.reduceat(read_lengths(seq_len_file, members), self._firsts)
        self._pick = self.dataset.picker(members)
        named = {*self._postfixes, *self._multiples, *self._ratios, *(key for key, _ in self._ratios.values())}
        if unknown := named - self.dataset.specs.keys():
            raise ConfigError(f"{self}: an option names {min(unknown)!r}, but the keys are {list(self.dataset.specs)}.")

    def order(self, epoch: int) -> Indices:
        return self._filter.apply(epoch, super().order(epoch), self._lengths)

    def take(self, epoch: int, order: Indices) -> Stream:
        counts = self._counts[order]
        rows = np.repeat(self._firsts[order] - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())
        members = iter(self._pick(epoch, rows))
        return Stream.over(order, lambda n: Seq(self._tags[n], self._joined(list(islice(members, self._counts[n])))))

    def sort_lengths(self) -> NDArray[Any]:
        return self._lengths

    def describe(self) -> Iterator[tuple[str, Specs]]:
        return self.dataset.describe()

    @cached_property
    def labels(self) -> dict[str, list[str]]:
        return self.dataset.labels

    def supports_seq_order_sorting(self) -> bool:
        return True

    def get_all_tags(self) -> list[str]:
        return self._tags

    def _joined(self, members: Sequence[Seq]) -> Features:
        joined = {}
        for key, last in members[-1].features.items():
            if last.ndim:
                joined[key] = np.concatenate([*(self._before_seam(member, key) for member in members[:-1]), last])
            elif last.dtype.kind in "UO":
                joined[key] = np.array(" ".join(str(member.features[key]) for member in members))
            else:
                raise ConfigError(f"{self} cannot join {key!r}, which is a single number.")
        return joined

    def _before_seam(self, member: Seq, key: str) -> NDArray[Any]:
        data = member.features[key]
        if key in self._postfixes:
            if data[-1:].tolist() != [self._postfixes[key]]:
                raise DataError(f"{self}: {key!r} of {member.tag!r} does not end in {self._postfixes[key]}.")
            data = data[:-1]
        length = len(data) + -len(data) % self._multiples.get(key, 1)
        if key in self._ratios:
            target, ratio = self._ratios[key]
            length = len(member.features[target]) * ratio
        return data if length == len(data) else data[np.minimum(np.arange(length), len(data) - 1)]
