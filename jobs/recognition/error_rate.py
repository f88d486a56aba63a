"""Word and character error rates, without SCTK."""

from __future__ import annotations

import logging
from collections.abc import Collection
from typing import Literal

from jobs.lib.corpus import open_corpus
from jobs.lib.files import located
from jobs.lib.mini_job import MiniJob
from jobs.lib.text_dicts import read_texts, require_tags
from returnn_runtime.corpus.selecting import once_each
from returnn_runtime.errors import DataError
from returnn_runtime.formats.bliss import is_corpus
from returnn_runtime.formats.text_files import open_bytes, unpacked_blocks
from sisyphus import tk

__all__ = ["ErrorRateJob"]


class ErrorRateJob(MiniJob):
    """Scores ``hypotheses``, which are texts by tag, against ``reference``: the same, or a Bliss corpus.

    ``out_error_rate`` is in percent, and ``out_interval`` is its 95% confidence interval. ``out_report`` shows each
    alignment. Characters do not include spaces. ``ignored_words`` are dropped from both sides.
    """

    def __init__(
        self,
        reference: tk.Path,
        hypotheses: tk.Path,
        *,
        unit: Literal["word", "character"] = "word",
        ignore_case: bool = False,
        ignored_words: Collection[str] = (),
    ) -> None:
        if unit not in ("word", "character"):
            raise ValueError(f'unit must be "word" or "character", not {unit!r}.')
        if isinstance(ignored_words, str):
            raise ValueError(f"ignored_words must be a list, such as [{ignored_words!r}].")
        self.reference = reference
        self.hypotheses = hypotheses
        self.unit = unit
        self.ignore_case = ignore_case
        self.ignored_words = frozenset(word.casefold() if ignore_case else word for word in ignored_words)
        self.out_error_rate = self.output_var("error_rate")
        self.out_interval = self.output_var("interval")
        self.out_substitutions = self.output_var("substitutions")
        self.out_deletions = self.output_var("deletions")
        self.out_insertions = self.output_var("insertions")
        self.out_reference_length = self.output_var("reference_length")
        self.out_report = self.output_path("report.txt")

    def run(self) -> None:
        from jobs.lib.alignment import align
        from jobs.recognition.tally import open_tally

        references, hypotheses = _read_reference(located(self.reference)), read_texts(self.hypotheses)
        require_tags(references, hypotheses, located(self.hypotheses))
        if unscored := len(hypotheses) - len(references):
            logging.getLogger(__name__).warning("%d hypotheses have no reference, and are not scored.", unscored)
        with open_tally(self.unit) as tally:
            for tag, text in references.items():
                tally.add(tag, align(self._tokens(text), self._tokens(hypotheses[tag])))
            if not tally.length:
                raise DataError(f"{located(self.reference)} has no {self.unit}s, so there is no error rate.")
            tally.write_report(self.out_report)
        self.out_error_rate.set(tally.rate)
        self.out_interval.set(tally.interval)
        self.out_substitutions.set(tally.count("S"))
        self.out_deletions.set(tally.count("D"))
        self.out_insertions.set(tally.count("I"))
        self.out_reference_length.set(tally.length)

    def _tokens(self, text: str) -> list[str]:
        words = [
            word for word in (text.casefold() if self.ignore_case else text).split() if word not in self.ignored_words
        ]
        return words if self.unit == "word" else list("".join(words))


def _read_reference(file: str) -> dict[str, str]:
    with open_bytes(file) as content:
        if not is_corpus(next(unpacked_blocks(content, file), b"")):
            return read_texts(file)
    with open_corpus(file) as corpus:
        return {segment.fullname(): segment.transcript() for segment in once_each(corpus.segments())}
