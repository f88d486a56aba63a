"""SentencePiece models, as in ``i6_core.text.label.sentencepiece``."""
