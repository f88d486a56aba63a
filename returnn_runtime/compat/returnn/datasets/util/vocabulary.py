"""RETURNN's `returnn.datasets.util.vocabulary`."""

from returnn_runtime.vocabulary import (
    BytePairEncoding,
    CharacterTargets,
    SamplingBytePairEncoding,
    SentencePieces,
    Utf8ByteTargets,
    Vocabulary,
)

__all__ = [
    "BytePairEncoding",
    "CharacterTargets",
    "SamplingBytePairEncoding",
    "SentencePieces",
    "Utf8ByteTargets",
    "Vocabulary",
]
