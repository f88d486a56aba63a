"""`Sequences` that are in memory, or are made of others."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from returnn_runtime.datasets.epochs import Selection, Seq, Sequences, Window, tag_array
from returnn_runtime.datasets.ordering import Indices
from returnn_runtime.datasets.specs import Specs
from returnn_runtime.errors import DataError


class Loaded:
    """Sequences that have been read. The first decides which keys there are."""

    def __init__(self, seqs: Sequence[Seq]) -> None:
        self.seqs = seqs
        self.specs = seqs[0].features

    @cached_property
    def lengths(self) -> dict[str, Indices]:
        timed = [key for key, first in self.specs.items() if first.ndim]
        return {key: np.array([len(self._array(seq, key)) for seq in self.seqs]) for key in timed}

    def gather(self, key: str, indices: Indices, window: Window | None = None) -> NDArray[Any]:
        arrays = [self._array(self.seqs[index], key) for index in indices.tolist()]
        if not arrays[0].ndim:
            return np.stack(arrays)
        if window:
            arrays = [array[start : start + length] for array, start, length in zip(arrays, *window, strict=True)]
        dtype = np.result_type(*{array.dtype for array in arrays if array.size} or [arrays[0].dtype])
        batch = _padding((len(arrays), max(map(len, arrays)), *arrays[0].shape[1:]), dtype)
        for row, array in zip(batch, arrays, strict=True):
            row[: len(array)] = array
        return batch

    def tag_array(self, indices: Indices) -> NDArray[np.str_]:
        return tag_array([self.seqs[index].tag for index in indices.tolist()])

    def _array(self, seq: Seq, key: str) -> NDArray[Any]:
        array, first = seq.features.get(key), self.specs[key]
        if array is None or array.ndim != first.ndim or array.shape[1:] != first.shape[1:]:
            raise DataError(
                f"Sequence {seq.tag!r} has {'nothing' if array is None else f'the shape {array.shape}'} under {key!r}, "
                f"but {self.seqs[0].tag!r} has the shape {first.shape}. Only the first axis may differ."
            )
        return array


class SideBySide:
    """The keys of equally long selections together. `keys` gives each one's selection, and its name there."""

    def __init__(self, keys: Mapping[str, tuple[Selection, str]], tagged: Selection) -> None:
        self.specs, self._tagged = keys, tagged
        self.lengths = {
            key: part.sequences.lengths[own][part.order]
            for key, (part, own) in keys.items()
            if own in part.sequences.lengths
        }

    def gather(self, key: str, indices: Indices, window: Window | None = None) -> NDArray[Any]:
        part, own = self.specs[key]
        return part.sequences.gather(own, part.order[indices], window)

    def tag_array(self, indices: Indices) -> NDArray[np.str_]:
        return self._tagged.sequences.tag_array(self._tagged.order[indices])


class EndToEnd:
    """Selections, numbered through. Each comes with its own names of the keys; a key that it lacks is empty."""

    def __init__(self, parts: Sequence[tuple[Selection, Mapping[str, str]]], specs: Specs) -> None:
        self.specs, self._parts = specs, parts
        self._firsts = np.cumsum([0, *(part.count for part, _ in parts)])
        self.lengths = {
            key: np.concatenate([_lengths(part, names.get(key)) for part, names in parts])
            for key, spec in specs.items()
            if spec.shape
        }

    def gather(self, key: str, indices: Indices, window: Window | None = None) -> NDArray[Any]:
        pieces = [
            (slots, sequences.gather(names[key], own, window and (window[0][slots], window[1][slots])))
            for sequences, names, slots, own in self._by_part(indices)
            if key in names
        ]
        spec = self.specs[key]
        dtype = np.result_type(*[piece.dtype for _, piece in pieces] or [np.dtype(spec.dtype.replace("string", "O"))])
        longest = [max((piece.shape[1] for _, piece in pieces), default=0)] if spec.shape else []
        row_shape = pieces[0][1].shape[2:] if pieces else [size or 0 for size in spec.shape[1:]]
        batch = _padding((len(indices), *longest, *row_shape), dtype)
        for slots, piece in pieces:
            batch[(slots, slice(piece.shape[1])) if spec.shape else slots] = piece
        return batch

    def tag_array(self, indices: Indices) -> NDArray[np.str_]:
        pieces = [(slots, sequences.tag_array(own)) for sequences, _, slots, own in self._by_part(indices)]
        tags = np.empty(len(indices), np.result_type(np.str_, *(piece.dtype for _, piece in pieces)))
        for slots, piece in pieces:
            tags[slots] = piece
        return tags

    def _by_part(self, indices: Indices) -> Iterator[tuple[Sequences, Mapping[str, str], Indices, Indices]]:
        owners = np.searchsorted(self._firsts, indices, side="right") - 1
        for owner in np.unique(owners).tolist():
            (part, names), slots = self._parts[owner], np.flatnonzero(owners == owner)
            yield part.sequences, names, slots, part.order[indices[slots] - self._firsts[owner]]


def _lengths(part: Selection, key: str | None) -> Indices:
    return np.zeros(part.count, np.int64) if key is None else part.sequences.lengths[key][part.order]


def _padding(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    return np.full(shape, "", dtype) if dtype.kind == "O" else np.zeros(shape, dtype)
