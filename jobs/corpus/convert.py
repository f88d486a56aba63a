"""Jobs that take the transcripts out of a corpus, or put others in."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import ClassVar

from jobs.lib.corpus import Corpus, Recording, Segment, open_corpus
from jobs.lib.files import output_name, zipped_if
from jobs.lib.mini_job import MiniJob
from jobs.lib.nist import TagMapping, Turn, cleaned, stm_lines
from jobs.lib.text_dicts import write_entries
from returnn_runtime.corpus.selecting import listed_segments, once_each
from returnn_runtime.corpus.writing import write_corpus
from returnn_runtime.errors import DataError
from returnn_runtime.formats.text_files import open_text, read_lines
from returnn_runtime.formats.text_output import write_lines
from sisyphus import tk

__all__ = [
    "CorpusReplaceOrthFromReferenceCorpus",
    "CorpusReplaceOrthFromTxtJob",
    "CorpusToStmJob",
    "CorpusToTextDictJob",
    "CorpusToTxtJob",
]


class CorpusToTxtJob(MiniJob):
    """``out_txt`` has one transcript on each line, in the corpus's order."""

    def __init__(self, bliss_corpus: tk.Path, segment_file: tk.Path | None = None, gzip: bool = False) -> None:
        self.bliss_corpus = bliss_corpus
        self.segment_file = segment_file
        self.gzip = gzip
        self.out_txt = self.output_path(zipped_if(gzip, "corpus.txt"))

    def run(self) -> None:
        with open_corpus(self.bliss_corpus) as corpus:
            write_lines(self.out_txt, map(Segment.transcript, listed_segments(corpus, self.segment_file)))


class CorpusToTextDictJob(MiniJob):
    """``out_dictionary`` has the transcripts by tag. ``segment_file`` chooses by tag or name, and excludes by tag."""

    __sis_hash_exclude__: ClassVar = {"gzip": False}

    def __init__(
        self,
        bliss_corpus: tk.Path,
        *,
        segment_file: tk.Path | None = None,
        invert_match: bool = False,
        gzip: bool = False,
    ) -> None:
        self.bliss_corpus = bliss_corpus
        self.segment_file = segment_file
        self.invert_match = invert_match
        self.out_dictionary = self.output_path(zipped_if(gzip, "text_dictionary.py"))

    def run(self) -> None:
        with open_corpus(self.bliss_corpus) as corpus:
            segments = once_each(self._chosen(corpus.segments()))
            write_entries(self.out_dictionary, ((each.fullname(), each.transcript()) for each in segments))

    def _chosen(self, segments: Iterable[Segment]) -> Iterable[Segment]:
        if self.segment_file is None:
            return segments
        listed = set(read_lines(self.segment_file))
        if self.invert_match:
            return (segment for segment in segments if segment.fullname() not in listed)
        return (segment for segment in segments if segment.fullname() in listed or segment.name in listed)


class CorpusToStmJob(MiniJob):
    """``out_stm_path`` is the reference for ``ScliteJob``. Only the tokens that are given here are removed."""

    __sis_hash_exclude__: ClassVar = {"non_speech_tokens": None, "punctuation_tokens": None}

    def __init__(
        self,
        bliss_corpus: tk.Path,
        *,
        exclude_non_speech: bool = True,
        non_speech_tokens: Sequence[str] | None = None,
        remove_punctuation: bool = True,
        punctuation_tokens: Sequence[str] | None = None,
        fix_whitespace: bool = True,
        name: str = "",
        tag_mapping: TagMapping = (),
    ) -> None:
        self.bliss_corpus = bliss_corpus
        self.exclude_non_speech = exclude_non_speech
        self.non_speech_tokens = non_speech_tokens or []
        self.remove_punctuation = remove_punctuation
        self.punctuation_tokens = punctuation_tokens or []
        self.fix_whitespace = fix_whitespace
        self.name = name
        self.tag_mapping = tag_mapping
        self.out_stm_path = self.output_path(output_name(f"{name}corpus.stm", "name"))

    def run(self) -> None:
        with open_corpus(self.bliss_corpus) as corpus:
            write_lines(self.out_stm_path, stm_lines(map(self._turn, corpus.segments()), self.tag_mapping))

    def _turn(self, segment: Segment) -> Turn:
        tokens = self.non_speech_tokens if self.exclude_non_speech else ()
        punctuation = self.punctuation_tokens if self.remove_punctuation else ()
        text = cleaned(segment.transcript(), tokens, punctuation, fix_whitespace=self.fix_whitespace)
        speaker = getattr(segment.speaker(), "name", None) or ""
        return turn_of(segment, text)._replace(end=segment.end, speaker=speaker)


def turn_of(segment: Segment, text: str) -> Turn:
    """A segment without a known end lasts no time."""
    end = segment.start if segment.end == math.inf else segment.end
    return Turn(segment.fullname(), segment.recording.name, segment.start, end, text, (segment.track or 0) + 1)


class CorpusReplaceOrthFromReferenceCorpus(MiniJob):
    """``out_corpus`` has the transcripts that the other corpus has under the same tags."""

    def __init__(self, bliss_corpus: tk.Path, reference_bliss_corpus: tk.Path) -> None:
        self.bliss_corpus = bliss_corpus
        self.reference_bliss_corpus = reference_bliss_corpus
        self.out_corpus = self.output_path("corpus.xml.gz")

    def run(self) -> None:
        with open_corpus(self.reference_bliss_corpus) as reference:
            transcripts = {segment.fullname(): segment.orth for segment in once_each(reference.segments())}

        def new_orth(segment: Segment) -> str | None:
            if (tag := segment.fullname()) not in transcripts:
                raise DataError(f"{self.reference_bliss_corpus.get_path()} lacks the segment {tag!r}.")
            return transcripts[tag]

        with open_corpus(self.bliss_corpus) as corpus:
            _write_with(new_orth, corpus, self.out_corpus)


class CorpusReplaceOrthFromTxtJob(MiniJob):
    """``out_corpus`` has the lines of ``text_file`` as transcripts, of all segments or of those in ``segment_file``."""

    def __init__(self, bliss_corpus: tk.Path, text_file: tk.Path, segment_file: tk.Path | None = None) -> None:
        self.bliss_corpus = bliss_corpus
        self.text_file = text_file
        self.segment_file = segment_file
        self.out_corpus = self.output_path("corpus.xml.gz")

    def run(self) -> None:
        with open_corpus(self.bliss_corpus) as corpus, open_text(self.text_file) as file:
            tags = [segment.fullname() for segment in once_each(listed_segments(corpus, self.segment_file))]
            if len(lines := [line.strip() for line in file]) != len(tags):
                raise DataError(
                    f"{self.text_file.get_path()} has {len(lines)} lines for {len(tags)} segments. "
                    "A blank line counts as an empty transcript."
                )
            transcripts = dict(zip(tags, lines, strict=True))
            _write_with(lambda segment: transcripts.get(segment.fullname(), segment.orth), corpus, self.out_corpus)


def _write_with(new_orth: Callable[[Segment], str | None], corpus: Corpus, output: tk.Path) -> None:
    def edit(recording: Recording) -> bool:
        for segment in recording.segments:
            segment.orth = new_orth(segment)
        return True

    write_corpus(corpus, output, edit)
