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

_SHORT = 100  # rows below this are padded faster all at once than one by one


class Loaded:
    """Sequences that have been read. The first decides which keys there are."""

    def __init__(self, seqs: Sequence[Seq]) -> None:
        self.seqs = seqs
        self.specs = seqs[0].features

    @cached_property
    def lengths(self) -> dict[str, Indices]:
        return {key: np.fromiter(map(len, own), np.int64, len(own)) for key, own in self._arrays.items() if own[0].ndim}

    def gather(self, key: str, indices: Indices, window: Window | None = None) -> NDArray[Any]:
        arrays = list(map(self._arrays[key].__getitem__, indices.tolist()))
        if not arrays[0].ndim:
            return np.stack(arrays)
        if window:
            arrays = [array[start : start + length] for array, start, length in zip(arrays, *window, strict=True)]
        lengths = window[1] if window else self.lengths[key][indices]
        filled = arrays if lengths.all() else [array for array in arrays if len(array)] or arrays[:1]
        dtype = np.result_type(*{array.dtype for array in filled})
        batch = _padding((len(arrays), lengths.max(), *arrays[0].shape[1:]), dtype)
        if batch.ndim == 2 and batch.shape[1] < _SHORT:
            batch[np.arange(batch.shape[1]) < lengths[:, None]] = np.concatenate(filled)
        else:
            for row, array in zip(batch, arrays, strict=True):
                row[: len(array)] = array
        return batch

    def tag_array(self, indices: Indices) -> NDArray[np.str_]:
        return tag_array([self.seqs[index].tag for index in indices.tolist()])

    @cached_property
    def _arrays(self) -> dict[str, list[NDArray[Any]]]:
        return {key: self._alike(key, first) for key, first in self.specs.items()}

    def _alike(self, key: str, first: NDArray[Any]) -> list[NDArray[Any]]:
        arrays, axes, row_shape = [], first.ndim, first.shape[1:]
        for seq in self.seqs:
            array = seq.features.get(key)
            if array is None or array.ndim != axes or (row_shape and array.shape[1:] != row_shape):
                found = "nothing" if array is None else f"the shape {array.shape}"
                raise DataError(
                    f"Sequence {seq.tag!r} has {found} under {key!r}, but {self.seqs[0].tag!r} has the shape "
                    f"{first.shape}. Only the first axis may differ."
                )
            arrays.append(array)
        return arrays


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
