"""Jobs that score search results, or prepare them for sclite."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import chain

from jobs.corpus.convert import turn_of
from jobs.lib.corpus import open_corpus
from jobs.lib.files import located
from jobs.lib.mini_job import MiniJob
from jobs.lib.nist import CTM_HEADER, Turn, ctm_lines
from jobs.lib.text_dicts import read_entries, read_texts, require_tags
from jobs.returnn.launch import Location
from jobs.returnn.search_edits import in_search
from returnn_runtime.errors import DataError
from returnn_runtime.formats.literals import parse_literal, read_text
from returnn_runtime.formats.text_output import write_lines
from sisyphus import tk


@in_search
class SearchWordsToCTMJob(MiniJob):
    """In ``out_ctm_file``, each segment's words share its time evenly. ``filter_tags`` drops those like ``[noise]``."""

    def __init__(self, recog_words_file: tk.Path, bliss_corpus: tk.Path, filter_tags: bool = True) -> None:
        self.recog_words_file = recog_words_file
        self.bliss_corpus = bliss_corpus
        self.filter_tags = filter_tags
        self.out_ctm_file = self.output_path("search.ctm")

    def run(self) -> None:
        texts = read_texts(self.recog_words_file)
        with open_corpus(self.bliss_corpus) as corpus:
            require_tags((segment.fullname() for segment in corpus.segments()), texts, located(self.recog_words_file))
            turns = (turn_of(segment, texts[segment.fullname()]) for segment in corpus.segments())
            _write_ctm(self.out_ctm_file, turns, filter_tags=self.filter_tags, has_pauses=False)


@in_search
class SearchWordsDummyTimesToCTMJob(MiniJob):
    """Needs no corpus: each tag is a recording. ``seq_order_file`` has a list or dict with the tags in their order."""

    def __init__(
        self,
        recog_words_file: tk.Path,
        *,
        seq_order_file: tk.Path | None = None,
        filter_tags: bool = True,
        seg_length_time: float = 1.0,
    ) -> None:
        self.recog_words_file = recog_words_file
        self.seq_order_file = seq_order_file
        self.filter_tags = filter_tags
        self.seg_length_time = seg_length_time
        self.out_ctm_file = self.output_path("search.ctm")

    def run(self) -> None:
        order = texts = read_texts(self.recog_words_file)
        if self.seq_order_file is not None:
            order = parse_literal(read_text(source := located(self.seq_order_file)), source)
            if not isinstance(order, dict | list | tuple) or not all(isinstance(tag, str) for tag in order):
                raise DataError(f"{source} must hold a list or dict of tags, but holds {order!r:.60}.")
            require_tags(order, texts, located(self.recog_words_file))
        turns = (Turn(tag, tag, 0.0, self.seg_length_time, texts[tag]) for tag in order)
        _write_ctm(self.out_ctm_file, turns, filter_tags=self.filter_tags, has_pauses=True)


def _write_ctm(file: tk.Path, turns: Iterable[Turn], **options: bool) -> None:
    write_lines(file, chain([CTM_HEADER], (line for turn in turns for line in ctm_lines(turn, **options))))


@in_search
class ReturnnComputeWERJob(MiniJob):
    """``out_wer`` counts the fewest edits, in percent. Of an n-best list, the first counts.

    It runs no RETURNN: the last two arguments only enter the hash. ``ErrorRateJob`` says more.
    """

    def __init__(
        self,
        hypothesis: tk.Path,
        reference: tk.Path,
        returnn_python_exe: Location | None = None,
        returnn_root: Location | None = None,
    ) -> None:
        self.hypothesis = hypothesis
        self.reference = reference
        self.returnn_python_exe = returnn_python_exe
        self.returnn_root = returnn_root
        self.out_wer = self.output_var("wer")

    def run(self) -> None:
        from jobs.lib.alignment import FEWEST_EDITS, align

        references, hypotheses = _first_words(self.reference), _first_words(self.hypothesis)
        require_tags(references, hypotheses, located(self.hypothesis))
        if not (words := sum(map(len, references.values()))):
            raise DataError(f"{located(self.reference)} has no words, so there is no error rate.")
        pairs = (pair for tag, said in references.items() for pair in align(said, hypotheses[tag], FEWEST_EDITS))
        write_lines(self.out_wer.get_path(), [f"{100 * sum(said != heard for said, heard in pairs) / words:.2f}"])


def _first_words(file: tk.Path) -> Mapping[str, list[str]]:
    entries = read_entries(file).items()
    return {tag: (entry if isinstance(entry, str) else entry[0][1]).split() for tag, entry in entries if entry != []}
