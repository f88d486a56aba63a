"""A vocabulary of the words or characters that a text has."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Any, Literal

from jobs.lib.arguments import require_count
from jobs.lib.files import located
from jobs.lib.mini_job import MiniJob
from returnn_runtime.errors import DataError
from returnn_runtime.formats.text_files import open_text
from returnn_runtime.formats.text_output import write_lines
from sisyphus import tk

__all__ = ["TextToVocabularyJob"]


class TextToVocabularyJob(MiniJob):
    """Gives ``out_vocab``, ``out_vocab_size``, and in ``targets`` the options with which datasets and jobs use them.

    Labels are in sorted order, after ``unknown_label``. Without that, a word or character that is not among them is
    an error where it is met. ``max_size`` keeps the most frequent, and counts ``unknown_label``.
    """

    def __init__(
        self,
        text_file: tk.Path,
        *,
        unit: Literal["word", "character"] = "word",
        unknown_label: str | None = None,
        max_size: int | None = None,
    ) -> None:
        if unit not in ("word", "character"):
            raise ValueError(f'unit must be "word" or "character", not {unit!r}.')
        if max_size is not None:
            require_count("max_size", max_size)
            if unknown_label is None:
                raise ValueError('max_size needs a label for what it leaves out, such as unknown_label="<unk>".')
        self.text_file = text_file
        self.unit = unit
        self.unknown_label = unknown_label
        self.max_size = max_size
        self.out_vocab = self.output_path("vocab.py")
        self.out_vocab_size = self.output_var("vocab_size")

    @property
    def targets(self) -> dict[str, Any]:
        kind = "Vocabulary" if self.unit == "word" else "CharacterTargets"
        return {"class": kind, "vocab_file": self.out_vocab, "unknown_label": self.unknown_label}

    def run(self) -> None:
        counts: Counter[str] = Counter()
        with open_text(self.text_file) as lines:
            for words in map(str.split, lines):
                counts.update(words if self.unit == "word" else " ".join(words))
        if not counts:
            raise DataError(f"{located(self.text_file)} has no text.")
        first = [] if self.unknown_label is None else [self.unknown_label]
        ranked = sorted(counts.keys() - first, key=lambda label: (-counts[label], label))
        labels = first + sorted(ranked[: self.max_size and self.max_size - len(first)])
        write_vocabulary(self.out_vocab, labels)
        self.out_vocab_size.set(len(labels))


def write_vocabulary(file: tk.Path, labels: Iterable[str]) -> None:
    write_lines(file, ["{", *(f"{label!r}: {index}," for index, label in enumerate(labels)), "}"])
