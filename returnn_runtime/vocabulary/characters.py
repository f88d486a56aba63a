"""Vocabularies that spell a sentence out, spaces included."""

from collections.abc import Iterable, Sequence
from typing import Any

from returnn_runtime.vocabulary.base import BYTE_LABELS, Vocabulary, known_as_vocabulary


@known_as_vocabulary
class CharacterTargets(Vocabulary):
    """One label for each character."""

    def __init__(
        self,
        vocab_file: object,
        seq_postfix: Sequence[int] | None = None,
        unknown_label: str | int | None = "@",
        labels: Sequence[str] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(vocab_file, seq_postfix=seq_postfix, unknown_label=unknown_label, labels=labels, **kwargs)

    def _encode(self, sentence: str) -> list[int]:
        return self.get_seq_indices(sentence)

    def get_seq_labels(self, seq: Iterable[int]) -> str:
        return "".join([self._labels[index] for index in seq])


@known_as_vocabulary
class Utf8ByteTargets(Vocabulary):
    """One label for each byte of the text in UTF-8."""

    def __init__(self, seq_postfix: Sequence[int] | None = None, **opts: Any) -> None:
        opts.setdefault("unknown_label", None)
        super().__init__(None, seq_postfix=seq_postfix, labels=BYTE_LABELS, **opts)

    def _encode(self, sentence: str) -> list[int]:
        return list(sentence.encode())

    def get_seq_labels(self, seq: Iterable[int]) -> str:
        return bytes(map(int, seq)).decode()
