"""Bliss corpora, as in ``i6_core.lib.corpus``. ``open_corpus`` reads one that is too large to ``load``."""

from returnn_runtime.corpus.parts import Corpus, Recording, Segment, Speaker
from returnn_runtime.corpus.reading import open_corpus

__all__ = ["Corpus", "Recording", "Segment", "Speaker", "open_corpus"]
