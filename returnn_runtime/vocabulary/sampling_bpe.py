"""Random splits of words into the labels of a subword vocabulary.

RETURNN searches depth first, and draws once at each character that it visits, dead ends included. Here a word's
splits are laid out once, as a graph that has only the ways which lead to the end, and knows how many draws each dead
end would have used. Walking it gives the same split and leaves the generator in the same state.
"""

from __future__ import annotations

from collections.abc import Sequence
from types import EllipsisType
from typing import Any, NamedTuple

from returnn_runtime.errors import ConfigError
from returnn_runtime.vocabulary.base import UnknownLabelError, Vocabulary, known_as_vocabulary
from returnn_runtime.vocabulary.bpe import CONTINUED
from returnn_runtime.vocabulary.draws import mersenne_twister
from returnn_runtime.vocabulary.word_cache import WordCache

_MOST_IDLE_DRAWS = 1_000_000
"""Dead ends grow exponentially with a word's length. RETURNN needs seconds for one of this size."""

_Spelling = tuple[str, ...]
"""The start of a label, as characters, where the word prefix and the merge symbol each count as one."""


class _Move(NamedTuple):
    """The way from one choice to the next."""

    idle_draws: int
    """Draws that decide nothing, since there is one way on or none."""
    ids: tuple[int, ...]
    """The labels that are completed on the way."""
    choices: tuple[_Move, _Move] | None
    """What follows if the next draw says to go on with the label, and if it says to end it. None at the end."""
    is_dead_end: bool = False

    def after(self, idle_draws: int = 0, ids: tuple[int, ...] = ()) -> _Move:
        draws = min(idle_draws + self.idle_draws, _MOST_IDLE_DRAWS)
        return _Move(draws, ids + self.ids, self.choices, self.is_dead_end)

    def or_else(self, other: _Move) -> _Move:
        return other.after(self.idle_draws) if self.is_dead_end else self


_NOWHERE = _Move(0, (), None, is_dead_end=True)


@known_as_vocabulary
class SamplingBytePairEncoding(Vocabulary):
    """Where a label could end or go on, it ends with probability `breadth_prob`."""

    def __init__(
        self,
        vocab_file: object,
        breadth_prob: float,
        seq_postfix: Sequence[int] | None = None,
        label_postfix_merge_symbol: str | EllipsisType | None = ...,
        word_prefix_symbol: str | EllipsisType | None = ...,
        **kwargs: Any,
    ) -> None:
        super().__init__(vocab_file, seq_postfix=seq_postfix, **kwargs)
        if not isinstance(breadth_prob, int | float) or not 0 <= breadth_prob <= 1:
            raise ConfigError(f"breadth_prob of {self!r} must be a number from 0 to 1, but is {breadth_prob!r}.")
        if label_postfix_merge_symbol is ...:
            label_postfix_merge_symbol = CONTINUED if word_prefix_symbol is ... else None
        suffix, prefix = label_postfix_merge_symbol, None if word_prefix_symbol is ... else word_prefix_symbol
        if prefix and suffix:
            raise ConfigError(f"{self!r} takes word_prefix_symbol or label_postfix_merge_symbol, not both.")
        self.breadth_prob = breadth_prob
        self._last_ids = {_spell(label, prefix, suffix): self._vocab[label] for label in self._labels if label}
        self._inner_ids = self._last_ids
        if not prefix:
            self._inner_ids = {spelt[:-1]: index for spelt, index in self._last_ids.items() if spelt[-1] == suffix}
        self._beginnings = {spelt[: end + 1] for spelt in self._last_ids for end in range(len(spelt))}
        self._start: _Spelling = (prefix,) if prefix else ()
        if prefix and self._start not in self._beginnings:
            raise ConfigError(f"No label of {self!r} starts with the word_prefix_symbol {prefix!r}.")
        self._graphs = WordCache(self._graph, max_characters=200_000)
        self.set_random_seed(0)

    @property
    def is_random(self) -> bool:
        return 0 < self.breadth_prob < 1

    def set_random_seed(self, seed: int) -> None:
        self._generator = mersenne_twister(seed)

    def _encode(self, sentence: str) -> list[int]:
        ids: list[int] = []
        draw, draw_bits, breadth_prob = self._generator.random, self._generator.getrandbits, self.breadth_prob
        for word in sentence.split():
            move = self._graphs[word]
            while True:
                idle_draws, completed, choices, _ = move
                draw_bits(64 * idle_draws)
                ids += completed
                if choices is None:
                    break
                move = choices[1 if draw() <= breadth_prob else 0]
        return ids

    def _graph(self, word: str) -> _Move:
        reached = [{self._start}]
        for character in word:
            longer = {(*spelt, character) for spelt in reached[-1]}
            reached.append({(character,), *longer} & self._beginnings)
        moves = {spelt: _Move(0, (self._last_ids[spelt],), None) for spelt in reached.pop() if spelt in self._last_ids}
        for character in reversed(word):
            moves = {spelt: self._move(spelt, character, moves) for spelt in reached.pop()}
        if not (first := moves[self._start]).is_dead_end:
            return first
        if self.unknown_label_id is None:
            raise UnknownLabelError(f"The labels of {self!r} cannot spell {word!r}. Add some, or set unknown_label.")
        return _Move(first.idle_draws, (self.unknown_label_id,), None)

    def _move(self, spelt: _Spelling, character: str, later: dict[_Spelling, _Move]) -> _Move:
        """From the begun label `spelt` over `character`, given the moves from each label that is begun after it."""
        go_on, end = later.get((*spelt, character), _NOWHERE), _NOWHERE
        if spelt in self._inner_ids:
            end = later.get((character,), _NOWHERE).after(ids=(self._inner_ids[spelt],))
        choices = go_on.or_else(end), end.or_else(go_on)
        if (go_on.is_dead_end or end.is_dead_end) and choices[0].idle_draws == choices[1].idle_draws:
            return choices[0].after(idle_draws=1)
        return _Move(0, (), choices)


def _spell(label: str, prefix: str | None, suffix: str | None) -> _Spelling:
    if prefix and label.startswith(prefix):
        return (prefix, *label.removeprefix(prefix))
    if suffix and label.endswith(suffix):
        return (*label.removesuffix(suffix), suffix)
    return tuple(label)
