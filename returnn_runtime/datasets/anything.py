"""A stand-in for a part of a `MetaDataset` whose data does not exist yet."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from returnn_runtime.datasets.epochs import Seq, Stream
from returnn_runtime.datasets.native import NativeDataset, Picker
from returnn_runtime.datasets.ordering import Indices
from returnn_runtime.datasets.specs import KeySpec, Specs
from returnn_runtime.errors import ConfigError
from returnn_runtime.upstream import known_as


@known_as("returnn.datasets.meta")
class AnythingDataset(NativeDataset):
    """Zeros for any tag. `data_keys` has each key's `shape`, in which None gives 1, its `dtype` and its `dim`."""

    def __init__(self, *, data_keys: Mapping[str, Mapping[str, Any]], **options: Any) -> None:
        super().__init__(**options)
        self._specs = {}
        for key, given in data_keys.items():
            if missing := {"shape", "dtype"} - given.keys():
                raise ConfigError(f'{self}: data_keys["{key}"] needs a {min(missing)}.')
            classes = given.get("dim") if given.get("sparse") else None
            self._specs[key] = KeySpec(given["dtype"], tuple(given["shape"]), classes)

    def select(self, epoch: int) -> Stream:
        part = self.context.part
        return Stream(self._zeros(f"seq-{number}") for number in count(part.index, part.count))

    def take(self, epoch: int, order: Indices) -> Stream:
        return Stream.over(order, lambda number: self._zeros(f"seq-{number}"))

    def picker(self, tags: Sequence[str], needed: NDArray[np.bool_] | None = None) -> Picker:
        return lambda epoch, rows: Stream.over(rows, lambda row: self._zeros(tags[row]))

    def describe(self) -> Iterator[tuple[str, Specs]]:
        yield str(self), self._specs

    def _zeros(self, tag: str) -> Seq:
        specs = self._specs.items()
        return Seq(tag, {key: np.zeros([size or 1 for size in spec.shape], spec.dtype) for key, spec in specs})
