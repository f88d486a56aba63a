"""The labels of a SentencePiece model."""

from __future__ import annotations

from jobs.lib.mini_job import MiniJob
from jobs.text.label.vocabulary import write_vocabulary
from sisyphus import tk

__all__ = ["ExtractSentencePieceVocabJob"]


class ExtractSentencePieceVocabJob(MiniJob):
    """``out_vocab`` has a dict from piece to id."""

    def __init__(self, model: tk.Path) -> None:
        self.model = model
        self.out_vocab = self.output_path("spm.vocab")

    def run(self) -> None:
        from returnn_runtime.vocabulary import SentencePieces

        write_vocabulary(self.out_vocab, SentencePieces(model_file=self.model.get_path()).labels)
