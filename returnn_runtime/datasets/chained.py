"""Several datasets, one after the other."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from returnn_runtime.datasets.epochs import Epoch, Selection, Seq, Stream
from returnn_runtime.datasets.factory import open_native
from returnn_runtime.datasets.native import NativeDataset
from returnn_runtime.datasets.specs import Specs
from returnn_runtime.datasets.views import EndToEnd
from returnn_runtime.errors import ConfigError, DataError
from returnn_runtime.upstream import known_as


@known_as("returnn.datasets.meta")
class ConcatDataset(NativeDataset):
    """An epoch of each of `datasets`, which order themselves and have the same keys."""

    self_cached_options = frozenset({"datasets"})

    def __init__(self, datasets: Sequence[Any], **options: Any) -> None:
        super().__init__(**options)
        is_cut = max(self.partition_epoch, self.repeat_epoch) > 1 or self.seq_tags_filter is not None
        if not datasets or is_cut or self.seq_ordering != "default":
            raise ConfigError(
                f'{self} needs at least one dataset, and the seq_ordering "default". Order, partition and filter '
                "go into its datasets."
            )
        self.datasets = [
            self.resources.enter_context(open_native(spec, self.context, name=f"{self.name}_{number}"))
            for number, spec in enumerate(datasets)
        ]
        self.is_planned = all(dataset.is_planned for dataset in self.datasets)
        first, *others = self.datasets
        for other in others:
            if other.num_outputs != first.num_outputs:
                raise DataError(f"{self}: {other} has {other.num_outputs}, but {first} has {first.num_outputs}.")

    def select(self, epoch: int) -> Epoch:
        parts = [dataset.select(epoch) for dataset in self.datasets]
        counts = [part.count for part in parts if part.count is not None]
        planned = [(part, {key: key for key in self.specs}) for part in parts if isinstance(part, Selection)]
        if len(planned) == len(parts):
            return Selection(EndToEnd(planned, self.specs), np.arange(sum(counts)))
        seqs = (Seq(seq.tag, seq.features) for part in parts for seq in part)
        return Stream(seqs, sum(counts) if len(counts) == len(parts) else None)

    def describe(self) -> Iterator[tuple[str, Specs]]:
        for dataset in self.datasets:
            yield from dataset.describe()

    @cached_property
    def specs(self) -> Specs:
        return self.datasets[0].specs

    @cached_property
    def labels(self) -> dict[str, list[str]]:
        return self.datasets[0].labels

    def get_total_num_seqs(self, *, fast: bool = False) -> int:
        return sum(dataset.get_total_num_seqs() for dataset in self.datasets)
