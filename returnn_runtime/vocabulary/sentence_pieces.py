"""Subwords from a SentencePiece model."""

from pathlib import Path
from typing import Any

from returnn_runtime.errors import ConfigError, DataError
from returnn_runtime.vocabulary.base import Vocabulary, known_as_vocabulary
from returnn_runtime.vocabulary.draws import mersenne_twister
from returnn_runtime.vocabulary.piece_sampling import BestOfSampler, MergeDropoutSampler, UnigramSampler
from returnn_runtime.vocabulary.piece_table import PieceTable

_Sampler = UnigramSampler | BestOfSampler | MergeDropoutSampler


@known_as_vocabulary
class SentencePieces(Vocabulary):
    """Takes the options of `sentencepiece.SentencePieceProcessor`, which is the attribute `sp`."""

    def __init__(
        self,
        *,
        model_file: object = None,
        model_proto: bytes | None = None,
        control_symbols: dict[str, str | int] | None = None,
        user_defined_symbols: dict[str, str | int] | None = None,
        **options: Any,
    ) -> None:
        if (model_file is None) == (model_proto is None):
            raise ConfigError("SentencePieces needs model_file or model_proto, and not both.")
        self._source, self._options = str(model_file or "model_proto"), options
        try:
            self._model = Path(self._source).read_bytes() if model_proto is None else model_proto
        except FileNotFoundError:
            raise DataError(f"{model_file}: there is no such file.") from None
        self.sp = self._load()
        super().__init__(
            model_file,
            labels=self.sp.id_to_piece(list(range(self.sp.vocab_size()))),
            unknown_label=self.sp.unk_id(),
            bos_label=self.sp.bos_id(),
            eos_label=self.sp.eos_id(),
            pad_label=self.sp.pad_id(),
            control_symbols=control_symbols,
            user_defined_symbols=user_defined_symbols,
        )
        self._first_ids = self._marker_ids("add_bos", self.bos_label_id)
        self._last_ids = self._marker_ids("add_eos", self.eos_label_id)
        self._sampler = self._choose_sampler() if options.get("enable_sampling") else None
        self.set_random_seed(0)

    def _load(self) -> Any:
        from sentencepiece import SentencePieceProcessor

        try:
            processor = SentencePieceProcessor(**self._options)
        except (TypeError, ValueError) as error:
            raise ConfigError(f"SentencePieces: {error}.") from None
        try:
            processor.load_from_serialized_proto(self._model)
        except (RuntimeError, ValueError, TypeError) as error:
            raise DataError(f"{self._source}: this is not a whole SentencePiece model ({error}).") from None
        return processor

    def _marker_ids(self, option: str, index: int | None) -> list[int]:
        if not self._options.get(option):
            return []
        if index is None:
            raise ConfigError(f"{option} is set, but {self._source} was trained without that label.")
        return [index]

    def _choose_sampler(self) -> _Sampler:
        table = PieceTable(self.sp)
        alpha, count = self._options.get("alpha", 0.1), self._options.get("nbest_size", -1)
        if not isinstance(alpha, int | float) or not isinstance(count, int) or count in (0, 1) or count > 512:
            raise ConfigError(
                f"For sampling, alpha is a number and nbest_size is -1 or 2 to 512, not {alpha!r} and {count!r}."
            )
        if table.algorithm == "unigram":
            return UnigramSampler(table, alpha) if count < 0 else BestOfSampler(table, alpha, count)
        if table.algorithm == "bpe" and not table.has_unused:
            return MergeDropoutSampler(table, alpha)
        raise ConfigError(
            f"{self._source}: enable_sampling needs a unigram model, or a BPE model without unused pieces."
        )

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "sp": None}  # a pickled processor would lose its options

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.sp = self._load()

    @property
    def is_random(self) -> bool:
        return self._sampler is not None

    def set_random_seed(self, seed: int) -> None:
        if self._sampler:
            self._generator = mersenne_twister(seed)

    def is_id_valid(self, idx: int) -> bool:
        return super().is_id_valid(idx) and not self.sp.is_unused(int(idx))

    def _encode(self, sentence: str) -> list[int]:
        if self._sampler:
            ids = self._sampler.sample(self.sp, sentence, self._generator)
            return self._first_ids + (ids[::-1] if self._options.get("reverse") else ids) + self._last_ids
        return list(self.sp.encode(sentence, out_type=int))
