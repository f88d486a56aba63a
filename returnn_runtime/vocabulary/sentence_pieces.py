"""Subwords from a SentencePiece model."""

from pathlib import Path
from typing import Any

from returnn_runtime.errors import ConfigError, DataError
from returnn_runtime.vocabulary.base import Vocabulary, known_as_vocabulary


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

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "sp": None}  # a pickled processor would lose its options

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.sp = self._load()

    @property
    def is_random(self) -> bool:
        return bool(self._options.get("enable_sampling"))

    def set_random_seed(self, seed: int) -> None:
        from sentencepiece import set_random_generator_seed

        set_random_generator_seed(seed)

    def is_id_valid(self, idx: int) -> bool:
        return super().is_id_valid(idx) and not self.sp.is_unused(int(idx))

    def _encode(self, sentence: str) -> list[int]:
        ids: list[int] = self.sp.encode(sentence, out_type=int)
        return ids
