"""Random segmentations under a SentencePiece model, from a generator of our own.

The library's generator cannot replay an epoch. It is one per thread, shared by all models; up to version 0.2.2 a second
seed has no effect on it, and from 0.2.2 on the same seed gives other draws in each process. These samplers have the
library's distributions, and use their generator as versions 0.2.0 and 0.2.1 do after the first seed.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Sequence
from heapq import heappop, heappush
from itertools import accumulate, pairwise
from math import exp, log
from random import Random
from typing import Any, NamedTuple

from returnn_runtime.vocabulary.piece_table import PieceTable
from returnn_runtime.vocabulary.word_cache import WordCache

_SPACE = "▁"
_UNKNOWN_PENALTY = 10.0
_USER_DEFINED_SCORE = -0.1
_DRAW_BITS = 64


class _Position(NamedTuple):
    """A place in a word, and the pieces that can end there."""

    thresholds: Sequence[float]
    pieces: Sequence[tuple[Sequence[int], _Position | None]]
    """For each, its ids backwards and the place where it starts, or None for the start of the word."""


class UnigramSampler:
    """Picks among all segmentations, each in proportion to its likelihood to the power of `alpha`."""

    def __init__(self, table: PieceTable, alpha: float) -> None:
        self._table = table
        scores = {**table.scores, **dict.fromkeys(table.user_defined, _USER_DEFINED_SCORE)}
        self._pieces = {piece: (alpha * score, (table.ids[piece],)) for piece, score in scores.items()}
        self._unknown_weight = alpha * (min(scores.values()) - _UNKNOWN_PENALTY)
        self._longest = max(map(len, scores))
        pieces_span_words = any(_SPACE in piece[1:] for piece in scores)
        self._word = re.compile(".+" if pieces_span_words else f".[^{_SPACE}]*", re.DOTALL)
        self._word_ends = WordCache(self._word_end, max_characters=200_000)

    def sample(self, processor: Any, sentence: str, generator: Random) -> list[int]:
        ids: list[int] = []
        draw = generator.getrandbits
        for word in reversed(self._word.findall(processor.normalize(sentence))):
            position = self._word_ends[word]
            while position:
                thresholds, pieces = position
                found, position = pieces[bisect_left(thresholds, draw(_DRAW_BITS)) if thresholds else 0]
                ids += found
        return self._table.join_unknown(ids[::-1])

    def _word_end(self, word: str) -> _Position | None:
        positions: list[_Position | None] = [None]
        log_totals = [0.0]
        known = self._pieces
        for end, character in enumerate(word):
            weights, pieces = [], []
            for start in range(max(end + 1 - self._longest, 0), end + 1):
                if piece := known.get(word[start : end + 1]) or (start == end and self._unknown(character)):
                    weights.append(log_totals[start] + piece[0])
                    pieces.append((piece[1], positions[start]))
            thresholds, log_total = _shares(weights)
            positions.append(_Position(thresholds, tuple(pieces)))
            log_totals.append(log_total)
        return positions[-1]

    def _unknown(self, character: str) -> tuple[float, tuple[int, ...]]:
        return self._unknown_weight, tuple(reversed(self._table.ids_of(character)))


class BestOfSampler:
    """Like `UnigramSampler`, among the `count` most likely segmentations."""

    def __init__(self, table: PieceTable, alpha: float, count: int) -> None:
        self._count = count
        self._weights = {table.ids[piece]: alpha * score for piece, score in table.scores.items()}
        self._weights.update({table.ids[piece]: alpha * _USER_DEFINED_SCORE for piece in table.user_defined})

    def sample(self, processor: Any, sentence: str, generator: Random) -> list[int]:
        best: list[list[int]] = processor.nbest_encode(
            sentence, out_type=int, nbest_size=self._count, add_bos=False, add_eos=False, reverse=False
        )
        thresholds, _ = _shares([sum(self._weights.get(index, 0.0) for index in ids) for ids in best])
        return best[bisect_left(thresholds, generator.getrandbits(_DRAW_BITS)) if thresholds else 0]


class MergeDropoutSampler:
    """BPE that skips each merge with probability `alpha`."""

    def __init__(self, table: PieceTable, alpha: float) -> None:
        self._table, self._threshold = table, alpha * 2**_DRAW_BITS
        longest_first = sorted(table.user_defined, key=len, reverse=True)
        self._symbol = re.compile("|".join([*map(re.escape, longest_first), "."]), re.DOTALL)

    def sample(self, processor: Any, sentence: str, generator: Random) -> list[int]:
        text, scores, fixed = processor.normalize(sentence), self._table.scores, self._table.user_defined
        end_of = dict(pairwise(accumulate(map(len, self._symbol.findall(text)), initial=0)))
        start_of = {end: start for start, end in end_of.items()}
        merges: list[tuple[float, int, int, int]] = []

        def offer_merge_at(middle: int) -> None:
            start, end = start_of.get(middle), end_of.get(middle)
            if start is None or end is None or (score := scores.get(text[start:end])) is None:
                return
            if not fixed or fixed.isdisjoint((text[start:middle], text[middle:end])):
                heappush(merges, (-score, start, middle, end))

        for middle in end_of:
            offer_merge_at(middle)
        while merges:
            _, start, middle, end = heappop(merges)
            is_current = end_of.get(start) == middle and end_of.get(middle) == end
            if is_current and generator.getrandbits(_DRAW_BITS) >= self._threshold:
                end_of[start], start_of[end] = end_of.pop(middle), start_of.pop(middle)
                offer_merge_at(start)
                offer_merge_at(end)
        pieces = [text[start:end] for start, end in end_of.items()]
        return self._table.join_unknown([index for piece in pieces for index in self._table.ids_of(piece)])


def _shares(log_weights: list[float]) -> tuple[tuple[float, ...], float]:
    """The draws at which one choice gives way to the next, and the logarithm of the total weight."""
    if len(log_weights) == 1:
        return (), log_weights[0]
    peak = max(log_weights)
    *partial_sums, total = accumulate([exp(weight - peak) for weight in log_weights])
    return tuple([part / total * 2**_DRAW_BITS for part in partial_sums]), peak + log(total)
