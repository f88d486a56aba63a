"""Users' own datasets in the shortest form: a length, and a dict of arrays for each number."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from returnn_runtime.datasets.epochs import Features, Seq, Stream
from returnn_runtime.datasets.native import NativeDataset
from returnn_runtime.datasets.ordering import Indices
from returnn_runtime.datasets.specs import KeySpec, Specs
from returnn_runtime.errors import ConfigError, DataError
from returnn_runtime.upstream import known_as


@known_as("returnn.datasets.map")
class MapDatasetBase:
    """A subclass defines `__len__` and `__getitem__`. `data_types` describes the keys as `extern_data` does."""

    def __init__(self, data_types: Mapping[str, Mapping[str, Any]] | None = None) -> None:
        self.data_types = data_types or {}

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__.")

    def __getitem__(self, seq_idx: int) -> Features:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__.")

    def get_seq_len(self, seq_idx: int) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define get_seq_len to be ordered by length.")

    def get_seq_tag(self, seq_idx: int) -> str:
        return f"seq-{seq_idx}"

    def get_seq_order(self, epoch: int | None = None) -> Sequence[int]:
        """If defined, it replaces the wrapper's ordering and partition."""
        raise NotImplementedError


@known_as("returnn.datasets.map")
class FromListDataset(MapDatasetBase):
    def __init__(self, data_list: Sequence[Features], sort_data_key: str | None = None, **options: Any) -> None:
        super().__init__(**options)
        self._data_list, self._sort_data_key = data_list, sort_data_key

    def __len__(self) -> int:
        return len(self._data_list)

    def __getitem__(self, seq_idx: int) -> Features:
        return self._data_list[seq_idx]

    def get_seq_len(self, seq_idx: int) -> int:
        if self._sort_data_key is None:
            raise NotImplementedError("FromListDataset needs a sort_data_key to be ordered by length.")
        return len(self[seq_idx][self._sort_data_key])


@known_as("returnn.datasets.map")
class MapDatasetWrapper(NativeDataset):
    """Orders and reads `map_dataset`, which may also be a function that makes one."""

    def __init__(self, map_dataset: MapDatasetBase | Callable[[], MapDatasetBase], **options: Any) -> None:
        super().__init__(**options)
        self.map_dataset = map_dataset if isinstance(map_dataset, MapDatasetBase) else map_dataset()
        if not isinstance(self.map_dataset, MapDatasetBase):
            raise ConfigError(f"{self}: map_dataset must be a MapDatasetBase, not {self.map_dataset!r:.100}.")
        self._types = getattr(self.map_dataset, "data_types", {})

    def order(self, epoch: int) -> Indices:
        with suppress(NotImplementedError):
            part = self.context.part
            return np.asarray(self.map_dataset.get_seq_order(epoch=epoch), np.int64)[part.index :: part.count]
        return super().order(epoch)

    def take(self, epoch: int, order: Indices) -> Stream:
        return Stream.over(order, self._read)

    def sort_lengths(self) -> NDArray[Any]:
        try:
            return np.array(list(map(self.map_dataset.get_seq_len, range(len(self.map_dataset)))))
        except NotImplementedError as error:
            raise ConfigError(f"{self} has the seq_ordering {self.seq_ordering!r}. {error}") from None

    def describe(self) -> Iterator[tuple[str, Specs]]:
        if not len(self.map_dataset):
            raise DataError(f"{self} has no sequences.")
        classes = {key: options.get("dim") for key, options in self._types.items() if options.get("sparse")}
        yield str(self), {key: KeySpec.like(array, classes.get(key)) for key, array in self._read(0).features.items()}

    def supports_seq_order_sorting(self) -> bool:
        with suppress(NotImplementedError):
            return self.map_dataset.get_seq_len(0) is not None
        return False

    def get_total_num_seqs(self, *, fast: bool = False) -> int:
        return len(self.map_dataset)

    def get_all_tags(self) -> list[str]:
        return self._tags

    @cached_property
    def _tags(self) -> list[str]:
        return list(map(self.map_dataset.get_seq_tag, range(len(self.map_dataset))))

    def _read(self, number: int) -> Seq:
        features, tag = self.map_dataset[number], self.map_dataset.get_seq_tag(number)
        if not isinstance(features, Mapping) or self._types.keys() - features.keys():
            raise DataError(f"{self}: {tag!r} must be a dict with the keys {list(self._types)}: {features!r:.100}")
        return Seq(tag, {key: np.asarray(features[key]) for key in self._types or features})
