"""Jobs that convert texts by tag, as ``CorpusToTextDictJob`` and recognitions write them."""

from __future__ import annotations

from collections.abc import Sequence

from jobs.lib.files import zipped_if
from jobs.lib.mini_job import MiniJob
from jobs.lib.nist import TagMapping, Turn, cleaned, stm_lines
from jobs.lib.text_dicts import read_texts
from returnn_runtime.formats.text_output import write_lines
from sisyphus import tk

__all__ = ["TextDictToStmJob", "TextDictToTextLinesJob"]


class TextDictToTextLinesJob(MiniJob):
    """``out_text_lines`` has the texts without their tags."""

    def __init__(self, text_dict: tk.Path, *, gzip: bool = False) -> None:
        self.text_dict = text_dict
        self.out_text_lines = self.output_path(zipped_if(gzip, "text_lines.txt"))

    def run(self) -> None:
        write_lines(self.out_text_lines, (text.replace("\n", " ") for text in read_texts(self.text_dict).values()))


class TextDictToStmJob(MiniJob):
    """In ``out_stm_path`` each tag is a recording and a speaker. It goes with ``SearchWordsDummyTimesToCTMJob``."""

    def __init__(
        self,
        text_dict: tk.Path,
        *,
        remove_non_speech_tokens: Sequence[str] = (),
        remove_punctuation_tokens: Sequence[str] = (),
        fix_whitespace: bool = True,
        tag_mapping: TagMapping = (),
        seg_length_time: float = 1.0,
    ) -> None:
        self.text_dict = text_dict
        self.remove_non_speech_tokens = remove_non_speech_tokens
        self.remove_punctuation_tokens = remove_punctuation_tokens
        self.fix_whitespace = fix_whitespace
        self.tag_mapping = tag_mapping
        self.seg_length_time = seg_length_time
        self.out_stm_path = self.output_path("corpus.stm")

    def run(self) -> None:
        turns = (self._turn(tag, text) for tag, text in read_texts(self.text_dict).items())
        write_lines(self.out_stm_path, stm_lines(turns, self.tag_mapping))

    def _turn(self, tag: str, text: str) -> Turn:
        removed = self.remove_non_speech_tokens, self.remove_punctuation_tokens
        return Turn(tag, tag, 0.0, self.seg_length_time, cleaned(text, *removed, fix_whitespace=self.fix_whitespace))
