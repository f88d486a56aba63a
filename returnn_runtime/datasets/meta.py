"""Several datasets side by side, joined by the tags of their sequences."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from returnn_runtime.datasets.epochs import Epoch, Selection, Seq, Stream
from returnn_runtime.datasets.native import NativeDataset, Picker
from returnn_runtime.datasets.ordering import Indices
from returnn_runtime.datasets.parts import KeyMap, Parts
from returnn_runtime.datasets.specs import Specs
from returnn_runtime.datasets.tag_files import Path, read_lengths, read_tag_lists, read_tags
from returnn_runtime.datasets.views import SideBySide
from returnn_runtime.errors import ConfigError, DataError
from returnn_runtime.log import logger
from returnn_runtime.upstream import known_as
from returnn_runtime.workers import OwnRandomState


@known_as("returnn.datasets.meta")
class MetaDataset(NativeDataset):
    """`data_map` gives each key's dataset, and its name there. `seq_order_control_dataset` orders, if there is one.

    The tags are those of that dataset, or else of the one behind `data`, unless `seq_list_file` lists them.
    """

    self_cached_options = frozenset({"datasets"})

    def __init__(
        self,
        datasets: Mapping[str, Any],
        data_map: Mapping[str, Sequence[str]],
        seq_list_file: Path | Mapping[str, Path] | None = None,
        seq_order_control_dataset: str | None = None,
        seq_lens_file: Path | None = None,
        data_dims: object = None,
        data_dtypes: object = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.data_map, self.seq_order_control_dataset = data_map, seq_order_control_dataset
        if not seq_order_control_dataset and "data" not in data_map:
            raise ConfigError(f'{self} needs a seq_order_control_dataset, as its data_map has no key "data".')
        self._leader = seq_order_control_dataset or data_map["data"][0]
        if seq_order_control_dataset and (self.partition_epoch > 1 or self.seq_tags_filter is not None):
            logger.warning("%s: its partition and filter do nothing, as %r sets the order.", self, self._leader)
        key_map: KeyMap = {self._leader: {}}
        for key, (part, own) in sorted(data_map.items()):
            key_map.setdefault(part, {})[key] = own
        self._parts = Parts(self, datasets, key_map)
        self.datasets, self.is_planned = self._parts.datasets, self._parts.are_planned
        self._seq_lens_file = seq_lens_file
        self._lists = self._tag_lists(seq_list_file)
        self._pickers = self._find_tags(is_listed=seq_list_file is not None)

    def select(self, epoch: int) -> Epoch:
        if not self.seq_order_control_dataset:
            return super().select(epoch)
        lead = self.datasets[self._leader].select(epoch)
        if lead.corpus_order is None:
            raise ConfigError(f"{self}: {self._leader!r} cannot set the order, as it does not number its sequences.")
        if isinstance(lead, Selection):  # a stream is checked as it is read
            self._require_same_tags()
        return self._joined(epoch, lead.corpus_order, lead)

    def take(self, epoch: int, order: Indices) -> Epoch:
        return self._joined(epoch, order, self._pickers[self._leader](epoch, order))

    def sort_lengths(self) -> NDArray[Any]:
        return self._lengths

    def describe(self) -> Iterator[tuple[str, Specs]]:
        return self._parts.describe()

    @cached_property
    def labels(self) -> dict[str, list[str]]:
        return self._parts.labels()

    def supports_seq_order_sorting(self) -> bool:
        return bool(self._seq_lens_file or self._lengths_file)

    def get_all_tags(self) -> Sequence[str]:
        return self._lists[self._leader]

    def passes_filter(self) -> NDArray[np.bool_]:
        return (
            self.datasets[self._leader].passes_filter() if self.seq_order_control_dataset else super().passes_filter()
        )

    def _joined(self, epoch: int, order: Indices, lead: Epoch) -> Epoch:
        epochs = {name: lead if name == self._leader else pick(epoch, order) for name, pick in self._pickers.items()}
        planned = {name: part for name, part in epochs.items() if isinstance(part, Selection)}
        if len(planned) < len(epochs):
            return Stream(self._zipped(epochs, order), lead.count, order)
        keys = {key: (planned[part], own) for key, (part, own) in sorted(self.data_map.items())}
        first = planned[self._leader]
        return Selection(SideBySide(keys, first), np.arange(len(order)), order, first.own_progress)

    def _zipped(self, epochs: Mapping[str, Epoch], order: Indices) -> Iterator[Seq]:
        """The leader comes first."""
        key_maps = [self._parts.key_map[name].items() for name in epochs]
        tags = self.get_all_tags()
        for number, *seqs in zip(order.tolist(), *epochs.values(), strict=True):
            if seqs[0].tag != tags[number]:
                raise DataError(
                    f"{self}: {self._leader!r} gave the sequence {seqs[0].tag!r} where {tags[number]!r} was due. Its "
                    "get_current_seq_order must give places in its get_all_tags, and no function may change the tags."
                )
            features = {key: seq.features[own] for seq, keys in zip(seqs, key_maps, strict=True) for key, own in keys}
            yield Seq(seqs[0].tag, features, seqs[0].progress)

    def _tag_lists(self, files: Path | Mapping[str, Path] | None) -> Mapping[str, Sequence[str]]:
        lists: Any
        if files is None:
            try:
                lists = self.datasets[self._leader].get_all_tags()
            except NotImplementedError as error:
                raise ConfigError(f"{error} So {self} needs a seq_list_file.") from None
        elif isinstance(files, Mapping):
            lists = {name: read_tags(file) for name, file in files.items()}
        else:
            lists = read_tag_lists(files)
        if not isinstance(lists, dict):
            return dict.fromkeys(self.datasets, lists)
        counts = {name: len(lists.get(name, ())) for name in self.datasets}
        if len(set(counts.values())) > 1:
            raise DataError(f"{self}: seq_list_file must have equally many tags for each dataset, but has {counts}.")
        return lists

    def _find_tags(self, *, is_listed: bool) -> dict[str, Picker]:
        if self.seq_order_control_dataset and is_listed:
            self._require_same_tags()
        is_filtered = self.seq_tags_filter is not None or (self.seq_order_control_dataset and not is_listed)
        needed = self.passes_filter() if is_filtered else None
        pickers = {}
        for name, dataset in self.datasets.items():
            is_numbered = name == self._leader and self.seq_order_control_dataset
            pickers[name] = dataset.take if is_numbered else dataset.picker(self._lists[name], needed)
        return pickers

    def _require_same_tags(self) -> None:
        """The control dataset's numbers are places in the list."""
        try:
            tags, listed = self.datasets[self._leader].get_all_tags(), self.get_all_tags()
        except NotImplementedError:
            return
        if tags is not listed and list(tags) != list(listed):
            raise DataError(
                f"{self}: {self._leader!r} sets the order, so its tags must be the same in every epoch. A "
                "seq_list_file must have them all, and in their order."
            )

    @cached_property
    def _lengths(self) -> NDArray[Any]:
        if self._seq_lens_file:
            return read_lengths(self._seq_lens_file, self.get_all_tags(), "data")
        if self.seq_order_control_dataset:
            return self.datasets[self._leader].sort_lengths()
        with OwnRandomState("lengths"):  # apart from the epoch's, as a resumed run does this in another epoch
            key = "data" if "data" in self.datasets[self._leader].specs else self.data_map["data"][1]
            every = self._pickers[self._leader](1, np.arange(self.get_total_num_seqs()))
            if isinstance(every, Selection):
                return every.sequences.lengths[key][every.order]
            return np.array([len(seq.features[key]) for seq in every])
