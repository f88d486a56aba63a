"""A vocabulary from a Bliss lexicon."""

from __future__ import annotations

import pickle
from collections.abc import Collection
from typing import ClassVar

from jobs.lib.files import located
from jobs.lib.mini_job import MiniJob
from returnn_runtime.errors import DataError
from returnn_runtime.formats.bliss import read_phonemes
from returnn_runtime.formats.text_files import open_bytes, read_lines, unpacked_blocks
from returnn_runtime.formats.text_output import create_bytes
from sisyphus import tk

__all__ = ["ReturnnVocabFromPhonemeInventory"]


class ReturnnVocabFromPhonemeInventory(MiniJob):
    """``out_vocab`` is a pickled dict that numbers the phonemes, except those in ``blacklist``: a set or a file."""

    __sis_hash_exclude__: ClassVar = {"blacklist": None}

    def __init__(self, bliss_lexicon: tk.Path, blacklist: Collection[str] | tk.Path | None = None) -> None:
        if isinstance(blacklist, str):
            raise ValueError(f"blacklist must be a set, such as {{{blacklist!r}}}, or a tk.Path.")
        self.bliss_lexicon = bliss_lexicon
        self.blacklist = blacklist
        self.out_vocab = self.output_path("vocab.pkl")
        self.out_vocab_size = self.output_var("vocab_size")

    def run(self) -> None:
        unwanted = read_lines(self.blacklist) if isinstance(self.blacklist, tk.Path) else self.blacklist or ()
        with open_bytes(source := located(self.bliss_lexicon)) as file:
            phonemes = [each for each in read_phonemes(unpacked_blocks(file, source), source) if each not in unwanted]
        if not phonemes:
            raise DataError(f"{source} has no phonemes in its inventory, or only those of the blacklist.")
        with create_bytes(self.out_vocab) as output:
            pickle.dump({phoneme: index for index, phoneme in enumerate(phonemes)}, output, protocol=4)
        self.out_vocab_size.set(len(phonemes))
