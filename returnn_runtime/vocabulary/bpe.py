"""Byte-pair encoding with the merges that subword-nmt has learned."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

from returnn_runtime.vocabulary.base import Vocabulary, known_as_vocabulary
from returnn_runtime.vocabulary.files import read_merges
from returnn_runtime.vocabulary.word_cache import WordCache

CONTINUED = "@@"
"""Ends each label but the last of a word."""
_WORD_END = "</w>"


@known_as_vocabulary
class BytePairEncoding(Vocabulary):
    """Splits each word by the merges in `bpe_file`, and further where the vocabulary lacks a piece."""

    def __init__(
        self, vocab_file: object, bpe_file: object, seq_postfix: Sequence[int] | None = None, **kwargs: Any
    ) -> None:
        super().__init__(vocab_file, seq_postfix=seq_postfix, **kwargs)
        self._version, merges = read_merges(str(bpe_file))
        self._ranks = {pair: rank for rank, pair in reversed(list(enumerate(merges)))}
        self._halves = {left + right: (left, right) for left, right in self._ranks}
        self._known = frozenset(self._labels)
        self._word_ids = WordCache(self._encode_word, max_characters=2_000_000)

    def _encode(self, sentence: str) -> list[int]:
        ids: list[int] = []
        word_ids = self._word_ids
        if "$" in sentence:
            for word, is_verbatim in _mark_categories(sentence.split()):
                ids += self.get_seq_indices([word]) if is_verbatim else word_ids[word]
        else:
            for word in sentence.split():
                ids += word_ids[word]
        return ids

    def _encode_word(self, word: str) -> list[int]:
        *inner, last = self._merged(word)
        labels = [label for piece in inner for label in self._known_labels(piece, is_last=False)]
        return self.get_seq_indices([*labels, *self._known_labels(last, is_last=True)])

    def _merged(self, word: str) -> list[str]:
        pieces = [*word, _WORD_END] if self._version == "0.1" else [*word[:-1], word[-1] + _WORD_END]
        ranks = self._ranks
        while possible := ranks.keys() & pairwise(pieces):
            left, right = min(possible, key=ranks.__getitem__)
            before, pieces = pieces, []
            for piece in before:
                if piece == right and pieces and pieces[-1] == left:
                    pieces[-1] += piece
                else:
                    pieces.append(piece)
        last = pieces.pop().replace(_WORD_END, "")
        return [*pieces, last] if last else pieces

    def _known_labels(self, piece: str, is_last: bool) -> list[str]:
        """Undoes merges until the labels are in the vocabulary or cannot be split."""
        label, merged = (piece, piece + _WORD_END) if is_last else (piece + CONTINUED, piece)
        if label in self._known or merged not in self._halves:
            return [label]
        left, right = self._halves[merged]
        if is_last:
            right = right[: -len(_WORD_END)]
        return self._known_labels(left, is_last=False) + self._known_labels(right, is_last)


def _mark_categories(words: list[str]) -> Iterator[tuple[str, bool]]:
    """RETURNN leaves a category whole, and its content up to the closing brace: `$number { 12 }`."""
    has_category = has_brace = False
    for word in words:
        if word.startswith("$") and word != "$":
            has_category = True
        elif has_category and word.startswith("{"):
            has_brace = True
        elif not has_brace or word.startswith("}"):
            has_category = has_brace = False
        yield word, has_category
