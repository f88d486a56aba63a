"""Datasets that make their sequences up."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from returnn_runtime.datasets.custom import DatasetSeq
from returnn_runtime.datasets.epochs import Epoch, Seq, Stream
from returnn_runtime.datasets.native import NativeDataset
from returnn_runtime.datasets.ordering import Indices
from returnn_runtime.datasets.specs import KeySpec, Specs, convert_data_dims
from returnn_runtime.errors import ConfigError
from returnn_runtime.upstream import known_as


@known_as("returnn.datasets.generating")
class GeneratingDataset(NativeDataset):
    """A subclass defines `generate_seq`, which draws from `self.random`. That is seeded by epoch and sequence."""

    def __init__(
        self, input_dim: int | None, output_dim: int | Mapping[str, Any], num_seqs: float = math.inf, **options: Any
    ) -> None:
        super().__init__(**options)
        self.num_outputs = ({"data": (input_dim, 2)} if input_dim else {}) | convert_data_dims(output_dim)
        self.random, self._total = np.random.RandomState(1), num_seqs
        if self.seq_ordering in ("sorted", "sorted_reverse"):  # the default of dev sets, and there are no lengths
            self.seq_ordering = "default"

    def generate_seq(self, seq_idx: int) -> DatasetSeq:
        raise NotImplementedError(f"{type(self).__name__} must define generate_seq.")

    def select(self, epoch: int) -> Epoch:
        if math.isfinite(self._total):
            return super().select(epoch)
        seed, part = self.ordering.seed(epoch), self.context.part
        return Stream(self._generated(seed, number) for number in count(part.index, part.count))

    def take(self, epoch: int, order: Indices) -> Stream:
        seed, self.epoch = self.ordering.seed(epoch), epoch
        return Stream.over(order, lambda number: self._generated(seed, number))

    def describe(self) -> Iterator[tuple[str, Specs]]:
        specs = {key: KeySpec.like(array) for key, array in self._generated(1, 0).features.items()}
        sparse = [key for key, spec in specs.items() if spec.is_sparse and key in self.num_outputs]
        yield str(self), specs | {key: replace(specs[key], classes=self.num_outputs[key][0]) for key in sparse}

    def get_total_num_seqs(self, *, fast: bool = False) -> int:
        if not math.isfinite(self._total):
            raise ConfigError(f"{self} has no end. Give it num_seqs.")
        return int(self._total)

    def get_all_tags(self) -> list[str]:
        return [f"seq-{number}" for number in range(self.get_total_num_seqs())]

    def _generated(self, seed: int, number: int) -> Seq:
        self.random.seed((seed, number))
        seq = self.generate_seq(number)
        return Seq(seq.seq_tag, seq.features)


@known_as("returnn.datasets.generating")
class DummyDataset(GeneratingDataset):
    """Counts upwards from the sequence's number: through `data` modulo `input_max_value`, and on through `classes`."""

    _DTYPES = "float32", "int32"

    def __init__(
        self,
        input_dim: int,
        output_dim: int | Mapping[str, Any],
        num_seqs: float,
        seq_len: int | Mapping[str, int] = 2,
        input_max_value: float = 10.0,
        input_shift: float | None = None,
        input_scale: float | None = None,
        **options: Any,
    ) -> None:
        super().__init__(input_dim, output_dim, num_seqs, **options)
        self.seq_len, self.input_max_value = seq_len, input_max_value
        self.input_shift = -input_max_value / 2 if input_shift is None else input_shift
        self.input_scale = 1 / input_max_value if input_scale is None else input_scale

    def generate_seq(self, seq_idx: int) -> DatasetSeq:
        lengths = self.seq_len if isinstance(self.seq_len, Mapping) else dict.fromkeys(self.num_outputs, self.seq_len)
        size = lengths["data"] * self.num_inputs
        inputs, targets = np.split(seq_idx + np.arange(size + lengths["classes"]), [size])
        data = (inputs.reshape(-1, self.num_inputs) % self.input_max_value + self.input_shift) * self.input_scale
        classes = targets % self.get_data_dim("classes")
        return DatasetSeq(seq_idx, data.astype(self._DTYPES[0]), targets=classes.astype(self._DTYPES[1]))


@known_as("returnn.datasets.generating")
class DummyDatasetMultipleSequenceLength(DummyDataset):
    """`seq_len` has a length for each key."""

    _DTYPES = "float64", "int64"

    def __init__(
        self, input_dim: int, output_dim: Any, num_seqs: float, seq_len: Any = None, *rest: Any, **options: Any
    ) -> None:
        super().__init__(input_dim, output_dim, num_seqs, seq_len or {"data": 10, "classes": 20}, *rest, **options)


@known_as("returnn.datasets.generating")
class Task12AXDataset(GeneratingDataset):
    """The answer is R at the X of an AX if the last digit was 1, at the Y of a BY if it was 2, and else L."""

    _SYMBOLS = "123ABCXYZ"

    def __init__(self, **options: Any) -> None:
        super().__init__(input_dim=len(self._SYMBOLS), output_dim=2, **options)

    def generate_seq(self, seq_idx: int) -> DatasetSeq:
        text = self._text(self.random.randint(10, 100))
        one_hot = np.eye(len(self._SYMBOLS), dtype=np.float32)[list(map(self._SYMBOLS.index, text))]
        return DatasetSeq(seq_idx, one_hot, targets=np.fromiter(self._answers(text), np.int32))

    def _text(self, length: int) -> str:
        """The order of the draws is part of the data."""
        chance, number = self.random.random_sample, self.random.randint
        text = ("", "1", "2")[number(3)]
        while len(text) < length:
            for share, choices in (0.5, ("1", "2")), (0.9, ("AX", "BY")):
                text += choices[number(2)] if chance() < share else ""
            while chance() < 0.5:
                text += self._SYMBOLS[number(len(self._SYMBOLS))]
        return text[:length]

    @staticmethod
    def _answers(text: str) -> Iterator[bool]:
        digit = cue = ""
        for symbol in text:
            yield digit + cue + symbol in ("1AX", "2BY")
            digit = symbol if symbol in "12" else digit
            cue = symbol if symbol in "AB" else "" if symbol in "XY" else cue
