"""From a line to phonemes, by a lexicon, with random pauses, variants and repetitions."""

from collections.abc import Iterator, Mapping, Sequence
from random import Random
from typing import Any

import numpy as np
from numpy.typing import NDArray

from returnn_runtime.datasets.tag_files import Path
from returnn_runtime.errors import ConfigError, DataError
from returnn_runtime.formats.bliss import read_lexicon
from returnn_runtime.formats.text_files import open_bytes, unpacked_blocks
from returnn_runtime.upstream import known_as
from returnn_runtime.vocabulary.base import UnknownLabelError, Vocabulary

_Variants = list[str]


@known_as("returnn.datasets.lm")
class PhoneSeqGenerator:
    """The options of `phone_info`. Those that begin with `add_` or end in `repetition` are probabilities."""

    def __init__(
        self,
        *,
        lexicon_file: Path,
        phoneme_vocab_file: Path | None = None,
        allo_num_states: int = 3,
        allo_context_len: int = 1,  # matters only for state tying
        add_silence_beginning: float = 0.1,
        add_silence_between_words: float = 0.1,
        add_silence_end: float = 0.1,
        repetition: float = 0.9,
        silence_repetition: float = 0.95,
        silence_lemma_orth: str = "[SILENCE]",
        extra_begin_lemma: Mapping[str, Any] | None = None,
        add_extra_begin_lemma: float = 1.0,
        extra_end_lemma: Mapping[str, Any] | None = None,
        add_extra_end_lemma: float = 1.0,
        phon_pick_strategy: str = "random",
        state_tying_file: None = None,
        **unsupported: object,
    ) -> None:
        if unsupported or state_tying_file:
            raise ConfigError(f"phone_info: {', '.join(unsupported) or 'state_tying_file'} is not supported.")
        if phon_pick_strategy not in ("random", "first") or max(repetition, silence_repetition) >= 1:
            raise ConfigError('phone_info: phon_pick_strategy is "random" or "first", and each repetition is below 1.')
        self._source = str(lexicon_file)
        with open_bytes(lexicon_file) as file:
            lexicon = read_lexicon(unpacked_blocks(file, self._source), self._source)
        self.phonemes, self._words = lexicon.phonemes, lexicon.words
        labels = None if phoneme_vocab_file else self.phonemes
        self.phoneme_vocab = Vocabulary(phoneme_vocab_file, labels=labels, unknown_label=None)
        self._silence = self._words.get(silence_lemma_orth, [])
        if not self._silence:
            raise DataError(f"{lexicon_file} has no pronunciation for the silence_lemma_orth {silence_lemma_orth!r}.")
        self._opening = [*_extra(extra_begin_lemma, add_extra_begin_lemma), (self._silence, add_silence_beginning)]
        self._closing = [(self._silence, add_silence_end), *_extra(extra_end_lemma, add_extra_end_lemma)]
        self._pause, self._picks_first = add_silence_between_words, phon_pick_strategy == "first"
        self._states, self._repetition, self._silence_repetition = allo_num_states, repetition, silence_repetition
        self.rnd = Random(0)

    def random_seed(self, seed: int) -> None:
        self.rnd.seed(seed)

    def get_class_labels(self) -> list[str]:
        return self.phoneme_vocab.labels

    def orth_to_phones(self, orth: str) -> str:
        """Without states or repetitions, and with spaces between."""
        if self._picks_first:
            return " ".join([variants[0] for variants in self._lemmas(orth)])
        return " ".join(map(self.rnd.choice, self._lemmas(orth)))

    def generate_seq(self, orth: str) -> list[str]:
        """The phoneme of each frame."""
        frames, draw, silence = [], self.rnd.random, self._silence[0]
        of_silence, of_speech = [self._silence_repetition], [self._repetition] * self._states
        for phoneme in self.orth_to_phones(orth).split():
            for staying in of_silence if phoneme == silence else of_speech:
                frames.append(phoneme)
                while draw() < staying:
                    frames.append(phoneme)
        return frames

    def seq_to_class_idxs(self, phones: Sequence[str], dtype: str | None = None) -> NDArray[Any]:
        return np.array(self.phoneme_vocab.get_seq_indices(phones), dtype or "int32")

    def encode(self, line: str) -> list[int]:
        return self.phoneme_vocab.get_seq_indices(self.generate_seq(line))

    def _lemmas(self, orth: str) -> Iterator[_Variants]:
        """Lazy, as RETURNN draws each variant before the next pause."""
        draw = self.rnd.random
        yield from (variants for variants, chance in self._opening if draw() < chance)
        for number, variants in enumerate(self._look_up(orth.split())):
            if number and draw() < self._pause:
                yield self._silence
            yield variants
        yield from (variants for variants, chance in self._closing if draw() < chance)

    def _look_up(self, words: Sequence[str]) -> Iterator[_Variants]:
        for word in words:
            if variants := self._words.get(word):
                yield variants
            elif "/" in word or "-" in word:
                yield from self._look_up(word.split("/" if "/" in word else "-"))
            else:
                raise UnknownLabelError(f"{self._source} has no pronunciation for {word!r}.")


def _extra(lemma: Mapping[str, Any] | None, chance: float) -> list[tuple[_Variants, float]]:
    return [([variant["phon"] for variant in lemma["phons"]], chance)] if lemma else []
