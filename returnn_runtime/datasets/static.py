"""A dataset whose sequences are written out in the config."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from returnn_runtime.datasets.epochs import Features, Selection, Seq
from returnn_runtime.datasets.interface import Dataset
from returnn_runtime.datasets.native import NativeDataset
from returnn_runtime.datasets.ordering import Indices
from returnn_runtime.datasets.specs import KeySpec, Specs, convert_data_dims
from returnn_runtime.datasets.views import Loaded
from returnn_runtime.errors import DataError
from returnn_runtime.upstream import known_as


@known_as("returnn.datasets.generating")
class StaticDataset(NativeDataset):
    """`data` has a dict of arrays for each sequence. `output_dim` gives the numbers of classes."""

    is_planned = True
    self_cached_options = frozenset({"data"})

    def __init__(
        self,
        data: Sequence[Features],
        target_list: Sequence[str] | None = None,
        input_dim: int | None = None,
        output_dim: int | Mapping[str, Any] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        if not data:
            raise DataError(f"{self} has no sequences.")
        self.data, self._dims = data, convert_data_dims(output_dim or {})
        keys = sorted(data[0], key=lambda key: (key != "data", key))
        self._sequences = Loaded(
            [
                Seq(f"seq-{number}", {key: np.asarray(features[key]) for key in keys if key in features})
                for number, features in enumerate(data)
            ]
        )
        self._sequences.lengths  # noqa: B018  # checks that the sequences are alike

    @classmethod
    def copy_from_dataset(cls, dataset: Dataset, start_seq_idx: int = 0, max_seqs: int | None = None) -> Self:
        """What is left of the epoch that `dataset` is in."""
        data: list[Features] = []
        while len(data) != max_seqs and dataset.is_less_than_num_seqs(number := start_seq_idx + len(data)):
            dataset.load_seqs(number, number + 1)
            data.append({key: dataset.get_data(number, key) for key in dataset.get_data_keys()})
        return cls(data, output_dim=dataset.num_outputs)

    def take(self, epoch: int, order: Indices) -> Selection:
        return Selection(self._sequences, order, order)

    def sort_lengths(self) -> Indices:
        return next(iter(self._sequences.lengths.values()), np.ones(len(self.data), np.int64))

    def describe(self) -> Iterator[tuple[str, Specs]]:
        classes = {key: dim for key, (dim, axes) in self._dims.items() if axes <= 1 and dim}
        first = self._sequences.specs.items()
        yield str(self), {key: KeySpec.like(a, classes.get(key) if a.dtype.kind in "iu" else None) for key, a in first}

    def supports_seq_order_sorting(self) -> bool:
        return True

    def get_all_tags(self) -> list[str]:
        return [seq.tag for seq in self._sequences.seqs]
