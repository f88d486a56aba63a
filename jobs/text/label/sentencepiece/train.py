"""Training a SentencePiece model."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from jobs.lib.enums import PortedEnum
from jobs.lib.files import located
from returnn_runtime.errors import DataError
from returnn_runtime.formats.text_files import open_text
from returnn_runtime.formats.text_output import create_text
from serialization.snippets import resolved
from sisyphus import Job, Task, tk

__all__ = ["SentencePieceType", "TrainSentencePieceJob"]

_CLEAN_TEXT = "training_text.txt"


class SentencePieceType(PortedEnum):
    UNIGRAM = "unigram"
    BPE = "bpe"
    CHAR = "char"
    WORD = "word"


class TrainSentencePieceJob(Job):
    """Gives ``out_model``. ``additional_options`` go to SentencePiece's trainer."""

    __sis_hash_exclude__: ClassVar = {"normalization_rule_name": "nmt_nfkc"}

    def __init__(
        self,
        training_text: tk.Path,
        *,
        vocab_size: int,
        model_type: SentencePieceType,
        character_coverage: float = 1.0,
        additional_options: Mapping[str, Any] | None = None,
        normalization_rule_name: str = "nmt_nfkc",
    ) -> None:
        if not hasattr(model_type, "value"):
            raise ValueError(f"model_type must be a SentencePieceType, such as its UNIGRAM, not {model_type!r}.")
        self.training_text = training_text
        self.vocab_size = vocab_size
        self.model_type = model_type
        self.character_coverage = character_coverage
        self.additional_options = additional_options or {}
        self.normalization_rule_name = normalization_rule_name
        self.out_model = self.output_path("spm_out.model")
        self.rqmt: dict[str, Any] = {"cpu": 1, "mem": 2, "time": 4}

    def tasks(self) -> Iterator[Task]:
        yield Task("run", resume="run", rqmt=self.rqmt)

    def run(self) -> None:
        from sentencepiece import SentencePieceTrainer

        # A copy, also because the trainer would take a comma in the path for a list of files.
        with open_text(self.training_text) as lines, create_text(_CLEAN_TEXT) as copy:
            copy.writelines(lines)
        options = {
            "model_type": self.model_type.value,
            "vocab_size": self.vocab_size,
            "character_coverage": self.character_coverage,
            "normalization_rule_name": self.normalization_rule_name,
        }
        try:
            SentencePieceTrainer.train(
                input=_CLEAN_TEXT, model_prefix="spm_out", **resolved(options), **resolved(self.additional_options)
            )
        except (RuntimeError, OSError, ValueError) as error:
            raise DataError(f"SentencePiece cannot train on {located(self.training_text)}: {error}") from None
        finally:
            os.remove(_CLEAN_TEXT)
        shutil.move("spm_out.model", self.out_model.get_path())
