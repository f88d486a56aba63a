"""The sequences of several datasets, mixed into one epoch."""

import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from returnn_runtime.datasets.epochs import Epoch, Selection, Seq, Stream
from returnn_runtime.datasets.mixing import Source, mix
from returnn_runtime.datasets.native import NativeDataset
from returnn_runtime.datasets.ordering import Indices
from returnn_runtime.datasets.parts import KeyMap, Parts
from returnn_runtime.datasets.specs import Specs
from returnn_runtime.datasets.views import EndToEnd
from returnn_runtime.errors import ConfigError, DataError
from returnn_runtime.upstream import known_as


@known_as("returnn.datasets.meta")
class CombinedDataset(NativeDataset):
    """`data_map` leads from (dataset, its key) to the key here. A key that a sequence's dataset lacks is empty.

    The inner datasets take this shard's part of their data, and the ordering here mixes what they give.
    """

    own_orderings = ("random_dataset", "interleave", "reversed")
    self_cached_options = frozenset({"datasets"})

    def __init__(
        self,
        datasets: Mapping[str, Any],
        data_map: Mapping[tuple[str, str], str],
        sampling_sizes: int | Mapping[str, int] | None = None,
        data_dims: object = None,
        data_dtypes: object = None,
        interleave_gumbel_scale: float | str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.data_map, self._gumbel_scale = data_map, interleave_gumbel_scale
        if isinstance(interleave_gumbel_scale, str) and interleave_gumbel_scale != "remaining":
            raise ConfigError(f'{self}: interleave_gumbel_scale must be a number or "remaining".')
        if self.unique_seq_tags or self.seq_tags_filter is not None or self._lengths_file:
            raise ConfigError(f"{self}: filters and length files are not supported here. Give them to its datasets.")
        key_map: KeyMap = {}
        for (part, own), key in sorted(data_map.items()):
            key_map.setdefault(part, {})[key] = own
        self._sizes = dict.fromkeys(key_map, sampling_sizes) if isinstance(sampling_sizes, int) else sampling_sizes
        if self._sizes and (self.partition_epoch > 1 or key_map.keys() - self._sizes.keys()):
            raise ConfigError(
                f"{self}: sampling_sizes needs a size for each of {list(key_map)}, and no partition_epoch."
            )
        self._parts = Parts(self, datasets, key_map)
        self.datasets, self.is_planned = self._parts.datasets, self._parts.are_planned
        self._require_alike()

    def select(self, epoch: int) -> Epoch:
        parts = [dataset.select(epoch) for dataset in self.datasets.values()]
        counts = [part.count for part in parts if part.count is not None]
        if len(counts) < len(parts) or self.seq_ordering in ("interleave", "reversed"):
            return self._mixed(epoch, parts)
        firsts = np.cumsum([0, *counts])
        order = self._order(epoch, parts, firsts)
        if self._are_planned(parts):
            return Selection(self._end_to_end(parts), order)
        owners = np.searchsorted(firsts, order, side="right") - 1
        streams = [
            iter(self._reordered(epoch, dataset, parts[owner], order[owners == owner] - firsts[owner]))
            for owner, dataset in enumerate(self.datasets.values())
        ]
        return Stream(self._renamed((owner, next(streams[owner]), None) for owner in owners.tolist()), len(order))

    def describe(self) -> Iterator[tuple[str, Specs]]:
        return self._parts.describe()

    @cached_property
    def labels(self) -> dict[str, list[str]]:
        return self._parts.labels()

    def get_total_num_seqs(self, *, fast: bool = False) -> int:
        return sum(dataset.get_total_num_seqs() for dataset in self.datasets.values())

    def _order(self, epoch: int, parts: Sequence[Epoch], firsts: Indices) -> Indices:
        """Places in the parts' epochs, laid end to end."""
        ordering, counts, places = self.ordering, np.diff(firsts), np.arange(firsts[-1])
        if self._sizes:
            if not counts.all():
                raise DataError(f"{self} cannot sample from {list(self.datasets)[counts.argmin()]!r}, which is empty.")
            draws = [np.arange((epoch - 1) * self._sizes[name], epoch * self._sizes[name]) for name in self.datasets]
            places = np.concatenate([first + draw % n for first, draw, n in zip(firsts, draws, counts, strict=False)])
        if self.seq_ordering == "random_dataset" and not self._sizes:
            owners = np.repeat(np.arange(len(parts)), counts).tolist()
            random.Random(ordering.seed(epoch)).shuffle(owners)
            order = np.argsort(np.argsort(owners, kind="stable"))
        else:
            order = ordering.full_order(len(places), lambda: self._lengths(parts)[places], epoch)
        return places[ordering.part(order, epoch)]

    def _lengths(self, parts: Sequence[Epoch]) -> NDArray[Any]:
        lengths = []
        for dataset, part in zip(self.datasets.values(), parts, strict=True):
            if part.corpus_order is None and isinstance(part, Selection):
                lengths.append(next(iter(part.sequences.lengths.values()))[part.order])
            else:
                lengths.append(dataset.sort_lengths()[part.corpus_order])
        return np.concatenate(lengths)

    def _reordered(self, epoch: int, dataset: NativeDataset, part: Epoch, places: Indices) -> Epoch:
        if isinstance(part, Selection):
            return replace(part, order=part.order[places], own_progress=None)
        if np.array_equal(places, np.arange(part.count or 0)):
            return part
        if part.corpus_order is None:
            raise ConfigError(
                f'{self}: {dataset} can only be read whole and in its own order. Use the seq_ordering "default", '
                '"random_dataset" or "interleave", without partition_epoch and sampling_sizes.'
            )
        return dataset.take(epoch, part.corpus_order[places])

    def _mixed(self, epoch: int, parts: Sequence[Epoch]) -> Epoch:
        """Each part in its own order, with the choice of the next part made as they go."""
        if self.seq_ordering not in ("default", *self.own_orderings) or self._sizes:
            raise ConfigError(
                f"{self}: not all its datasets know their size, so there are no sampling_sizes, and the seq_ordering "
                f"is default, {', '.join(self.own_orderings)}, not {self.seq_ordering!r}."
            )
        if self.partition_epoch > 1 or self.repeat_epoch > 1:
            raise ConfigError(f"{self}: with this mixing, partition_epoch and repeat_epoch go into its datasets.")
        is_planned, first, sources = self._are_planned(parts), 0, []
        for dataset, part in zip(self.datasets.values(), parts, strict=True):
            items: Iterator[tuple[Any, float | None]] = ((seq, seq.progress) for seq in part)
            if is_planned and isinstance(part, Selection):
                items = enumerate(part.progress_at(np.arange(part.count)).tolist(), first)
                first += part.count
            sources.append(Source(str(dataset), items, part.count, dataset._estimated_num_seqs))
        mixed = mix(sources, str(self.seq_ordering), self.ordering.generator(epoch), self._gumbel_scale)
        if not is_planned:
            counts = [part.count for part in parts]
            return Stream(self._renamed(mixed), None if None in counts else sum(filter(None, counts)))
        order, progress = np.array([choice[1:] for choice in mixed], np.float64).reshape(-1, 2).T
        own_progress = progress if self.seq_ordering == "interleave" else None
        return Selection(self._end_to_end(parts), order.astype(np.int64), own_progress=own_progress)

    @staticmethod
    def _are_planned(parts: Sequence[Epoch]) -> bool:
        return all(isinstance(part, Selection) for part in parts)

    def _end_to_end(self, parts: Sequence[Any]) -> EndToEnd:
        return EndToEnd(list(zip(parts, self._parts.key_map.values(), strict=True)), self.specs)

    def _renamed(self, choices: Iterable[tuple[int, Seq, float | None]]) -> Iterator[Seq]:
        key_maps = list(self._parts.key_map.values())
        empty = {key: spec.empty() for key, spec in self.specs.items()}
        for owner, seq, progress in choices:
            yield Seq(seq.tag, empty | {key: seq.features[own] for key, own in key_maps[owner].items()}, progress)

    def _require_alike(self) -> None:
        for source, specs in self.describe():
            for key, spec in specs.items():
                if spec.shape[1:] != (wanted := self.specs[key].shape)[1:] or len(spec.shape) != len(wanted):
                    raise DataError(f"{self}: {key!r} has the shape {wanted}, but {source} gives it {spec.shape}.")
