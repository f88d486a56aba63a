"""Cutting a text into pieces."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from jobs.lib.files import zipped_if
from returnn_runtime.formats.text_files import open_text
from returnn_runtime.formats.text_output import write_lines
from sisyphus import Job, Task, tk

__all__ = ["ApplySentencepieceToTextJob"]


class ApplySentencepieceToTextJob(Job):
    """In ``out_sentencepiece_text``, what the model lacks becomes its unknown label if ``enable_unk``, or stays."""

    def __init__(
        self, *, text_file: tk.Path, sentencepiece_model: tk.Path, enable_unk: bool = True, gzip_output: bool = True
    ) -> None:
        self.text_file = text_file
        self.sentencepiece_model = sentencepiece_model
        self.enable_unk = enable_unk
        self.out_sentencepiece_text = self.output_path(zipped_if(gzip_output, "words_to_sentencepiece.txt"))
        self.rqmt: dict[str, Any] | None = {"cpu": 1, "mem": 2.0, "time": 2.0}

    def tasks(self) -> Iterator[Task]:
        yield Task("run", resume="run", rqmt=self.rqmt, mini_task=self.rqmt is None)

    def run(self) -> None:
        from returnn_runtime.vocabulary import SentencePieces

        model = SentencePieces(model_file=self.sentencepiece_model.get_path())

        def pieces(line: str) -> str:
            text = line.removesuffix("\n")
            if self.enable_unk:
                return model.get_seq_labels(model.get_seq(text))
            return " ".join(model.sp.encode(text, out_type=str))

        with open_text(self.text_file) as lines:
            write_lines(self.out_sentencepiece_text, map(pieces, lines))
