"""Jobs that turn search results into other search results."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import ClassVar

from jobs.lib.files import located, zipped_if
from jobs.lib.mini_job import MiniJob
from jobs.lib.text_dicts import Entry, NBest, read_entries, read_n_best, write_entries
from returnn_runtime.errors import DataError
from returnn_runtime.upstream import known_as
from sisyphus import tk

in_search = known_as("jobs.returnn.search")

_JOINED_TAG = re.compile(r"([^/]*)/[^/]*/([^/#]*)#([^/#]*)")


def _edited(entry: Entry, edit: Callable[[str], str]) -> Entry:
    return edit(entry) if isinstance(entry, str) else [(score, edit(text)) for score, text in entry]


def _ranked(hypotheses: NBest) -> NBest:
    """Best first, and NaN last. Of equal scores, the text that sorts last comes first."""
    return sorted(hypotheses, key=lambda pair: (-1,) if math.isnan(pair[0]) else (0, *pair), reverse=True)


class _TextEdit(MiniJob):
    """Changes each text, also those of n-best lists, into ``out_search_results``."""

    def __init__(self, search_py_output: tk.Path, *, output_gzip: bool = False) -> None:
        self.search_py_output = search_py_output
        self.out_search_results = self.output_path(zipped_if(output_gzip, "search_results.py"))

    def run(self) -> None:
        entries = read_entries(self.search_py_output).items()
        write_entries(self.out_search_results, ((tag, _edited(entry, self._edit)) for tag, entry in entries))

    def _edit(self, text: str) -> str:
        raise NotImplementedError


@in_search
class SearchOutputRawReplaceJob(_TextEdit):
    """Replaces each ``(old, new)`` in turn."""

    def __init__(
        self, search_py_output: tk.Path, replacement_list: Sequence[tuple[str, str]], *, output_gzip: bool = False
    ) -> None:
        if any(isinstance(pair, str) or len(pair) != 2 for pair in replacement_list):
            raise ValueError(f"replacement_list must be a list of (old, new), not {replacement_list!r}.")
        super().__init__(search_py_output, output_gzip=output_gzip)
        self.replacement_list = replacement_list

    def _edit(self, text: str) -> str:
        for old, new in self.replacement_list:
            text = text.replace(old, new)
        return text


@in_search
class SearchRemoveLabelJob(_TextEdit):
    """Drops a label, or a set of them."""

    __sis_hash_exclude__: ClassVar = {"output_gzip": False}

    def __init__(self, search_py_output: tk.Path, *, remove_label: str | set[str], output_gzip: bool = False) -> None:
        super().__init__(search_py_output, output_gzip=output_gzip)
        self.remove_label = {remove_label} if isinstance(remove_label, str) else set(remove_label)

    def _edit(self, text: str) -> str:
        return " ".join(label for label in text.split(" ") if label not in self.remove_label)


@in_search
class SearchCollapseRepeatedLabelsJob(_TextEdit):
    """Merges equal labels that follow each other."""

    def _edit(self, text: str) -> str:
        return " ".join(label for label, _ in groupby(text.split(" ")))


@in_search
class SearchBPEtoWordsJob(MiniJob):
    """Joins subwords into ``out_word_search_results``, sorted by tag. A tag ``a/b/c#d`` becomes ``a/c/d``."""

    __sis_hash_exclude__: ClassVar = {"output_gzip": False}

    def __init__(self, search_py_output: tk.Path, *, output_gzip: bool = False) -> None:
        self.search_py_output = search_py_output
        self.out_word_search_results = self.output_path(zipped_if(output_gzip, "word_search_results.py"))

    def run(self) -> None:
        words: dict[str, Entry] = {}
        for tag, entry in sorted(read_entries(self.search_py_output).items()):
            if (name := "/".join(parts.groups()) if (parts := _JOINED_TAG.fullmatch(tag)) else tag) in words:
                raise DataError(f"{located(self.search_py_output)}: {tag!r} and another tag would both be {name!r}.")
            words[name] = _edited(entry, lambda text: text.replace("@@ ", ""))
        write_entries(self.out_word_search_results, words.items())


@in_search
class SearchTakeBestJob(MiniJob):
    """``out_best_search_results`` has the text with the highest score of each n-best list."""

    __sis_hash_exclude__: ClassVar = {"output_gzip": False}

    def __init__(self, search_py_output: tk.Path, *, output_gzip: bool = False) -> None:
        self.search_py_output = search_py_output
        self.out_best_search_results = self.output_path(zipped_if(output_gzip, "best_search_results.py"))

    def run(self) -> None:
        lists = read_n_best(self.search_py_output).items()
        write_entries(self.out_best_search_results, ((tag, self._best(tag, entry)) for tag, entry in lists))

    def _best(self, tag: str, hypotheses: NBest) -> str:
        if all(math.isnan(score) for score, _ in hypotheses):
            raise DataError(
                f"{located(self.search_py_output)}: {tag!r} has no hypothesis, or only scores that are NaN."
            )
        return _ranked(hypotheses)[0][1]


@in_search
class SearchBeamJoinScoresJob(MiniJob):
    """Merges equal hypotheses into ``out_search_results``, best first. Scores are log-probabilities."""

    __sis_hash_exclude__: ClassVar = {"output_gzip": False}

    def __init__(self, search_py_output: tk.Path, *, output_gzip: bool = False) -> None:
        self.search_py_output = search_py_output
        self.out_search_results = self.output_path(zipped_if(output_gzip, "search_results.py"))

    def run(self) -> None:
        lists = read_n_best(self.search_py_output).items()
        write_entries(self.out_search_results, ((tag, _joined(hypotheses)) for tag, hypotheses in lists))


def _joined(hypotheses: NBest) -> NBest:
    import numpy as np

    scores = defaultdict(list)
    for score, text in hypotheses:
        scores[text].append(score)
    with np.errstate(invalid="ignore"):  # NaN stays NaN
        return _ranked([(float(np.logaddexp.reduce(each)), text) for text, each in scores.items()])
