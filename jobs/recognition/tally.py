"""Adds up alignments, and shows them."""

from __future__ import annotations

import os
import shutil
import tempfile
import unicodedata
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import IO

import numpy as np

from jobs.lib.alignment import Pair
from returnn_runtime.formats.text_output import create_text

_RESAMPLINGS = 2000
_LISTED_ERRORS = 10
_LINE_WIDTH = 114
_KINDS = {"S": "substitutions", "D": "deletions", "I": "insertions"}


@contextmanager
def open_tally(unit: str) -> Iterator[Tally]:
    with tempfile.TemporaryFile("w+", encoding="utf-8") as alignments:
        yield Tally(unit, alignments)


class Tally:
    """``alignments`` is a file for their text, which comes after the summary in the report."""

    def __init__(self, unit: str, alignments: IO[str]) -> None:
        self.length = 0
        self._unit, self._alignments = unit, alignments
        self._errors = {mark: Counter[Pair]() for mark in _KINDS}
        self._utterances = Counter[tuple[int, int]]()  # by their errors and their length

    def add(self, tag: str, pairs: list[Pair]) -> None:
        marks = [_mark(*pair) for pair in pairs]
        for mark, pair in zip(marks, pairs, strict=True):
            if mark:
                self._errors[mark][pair] += 1
        errors, length = len(marks) - marks.count(""), len(marks) - marks.count("I")
        self.length += length
        self._utterances[errors, length] += 1
        self._alignments.write(f"\n{tag}  errors: {errors} of {length}\n")
        self._alignments.writelines(_table(pairs, marks))

    def count(self, mark: str) -> int:
        return self._errors[mark].total()

    @property
    def rate(self) -> float:
        return round(100 * sum(map(self.count, _KINDS)) / self.length, 2)

    @cached_property
    def interval(self) -> tuple[float, float]:
        """The middle 95% of the rates of test sets whose utterances are drawn from this one's, with replacement."""
        if not any(self._errors.values()):
            # Each drawn set would be perfect too. If more utterances than this were wrong, 95% of sets would show it.
            return 0.0, round(100 * (1 - 0.05 ** (1 / self._utterances.total())), 2)
        kinds, counts = map(np.array, zip(*sorted(self._utterances.items()), strict=True))
        random = np.random.RandomState(0)  # whose numbers no release of NumPy changes
        sums = np.array([random.multinomial(counts.sum(), counts / counts.sum()) @ kinds for _ in range(_RESAMPLINGS)])
        errors, lengths = sums[sums[:, 1] > 0].T
        low, high = np.percentile(100 * errors / lengths, [2.5, 97.5]).tolist()
        return round(low, 2), round(high, 2)

    def write_report(self, path: os.PathLike[str]) -> None:
        self._alignments.seek(0)
        with create_text(path) as file:
            file.writelines(f"{line}\n" for line in self._summary())
            shutil.copyfileobj(self._alignments, file)

    def _summary(self) -> Iterator[str]:
        low, high = self.interval
        wrong = sum(count for (errors, _), count in self._utterances.items() if errors)
        yield f"{self._unit[0].upper()}ER {self.rate:.2f}%, with 95% confidence between {low:.2f}% and {high:.2f}%"
        yield f"{self._unit}s: {self.length}, " + ", ".join(
            f"{kind}: {self.count(mark)}" for mark, kind in _KINDS.items()
        )
        yield f"utterances: {self._utterances.total()}, with errors: {wrong}"
        for mark, kind in _KINDS.items():
            if frequent := self._errors[mark].most_common(_LISTED_ERRORS):
                yield f"\nMost frequent {kind}"
                yield from (f"{count:6}  {' -> '.join(filter(None, pair))}" for pair, count in frequent)


def _mark(said: str | None, heard: str | None) -> str:
    return "" if said == heard else "I" if said is None else "D" if heard is None else "S"


def _table(pairs: list[Pair], marks: list[str]) -> Iterator[str]:
    rows, used = ["", "", ""], 0
    for (said, heard), mark in zip(pairs, marks, strict=True):
        width = max(_width(said or ""), _width(heard or ""), 1)
        if used and used + width > _LINE_WIDTH:
            yield from _lines(rows)
            rows, used = ["", "", ""], 0
        cells = (said or "*" * width, heard or "*" * width, mark)
        rows = [row + cell + " " * (width + 1 - _width(cell)) for row, cell in zip(rows, cells, strict=True)]
        used += width + 1
    yield from _lines(rows)


def _lines(rows: list[str]) -> Iterator[str]:
    return (f"{head} {row.rstrip()}\n" for head, row in zip(("REF:", "HYP:", "    "), rows, strict=True) if row.strip())


def _width(text: str) -> int:
    """In the columns of a terminal."""
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(each) else 1 + (unicodedata.east_asian_width(each) in "WF") for each in text)
