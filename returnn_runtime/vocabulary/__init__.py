"""RETURNN's vocabularies: text to label ids and back. Libraries are imported only by the class that needs them."""

from returnn_runtime.vocabulary.base import Vocabulary
from returnn_runtime.vocabulary.bpe import BytePairEncoding
from returnn_runtime.vocabulary.characters import CharacterTargets, Utf8ByteTargets
from returnn_runtime.vocabulary.sampling_bpe import SamplingBytePairEncoding
from returnn_runtime.vocabulary.sentence_pieces import SentencePieces

__all__ = [
    "BytePairEncoding",
    "CharacterTargets",
    "SamplingBytePairEncoding",
    "SentencePieces",
    "Utf8ByteTargets",
    "Vocabulary",
]
