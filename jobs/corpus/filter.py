"""Jobs that drop segments from a corpus, or from segment files."""

from __future__ import annotations

import logging
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar

from jobs.corpus.segments import segment_outputs
from jobs.lib.corpus import Recording, Segment, open_corpus
from jobs.lib.files import zipped_if
from jobs.lib.mini_job import MiniJob
from returnn_runtime.corpus.writing import write_corpus
from returnn_runtime.formats.text_files import read_lines
from returnn_runtime.formats.text_output import create_text, write_lines
from sisyphus import tk

__all__ = [
    "FilterCorpusBySegmentDurationJob",
    "FilterCorpusBySegmentsJob",
    "FilterSegmentsByListJob",
    "FilterSegmentsByRegexJob",
]

log = logging.getLogger(__name__)


class _CorpusFilter(MiniJob):
    __sis_hash_exclude__: ClassVar = {"delete_empty_recordings": False}

    def __init__(self, bliss_corpus: tk.Path, out_corpus: tk.Path, delete_empty_recordings: bool) -> None:
        self.bliss_corpus = bliss_corpus
        self.delete_empty_recordings = delete_empty_recordings
        self.out_corpus = out_corpus
        if delete_empty_recordings:
            self.out_removed_recordings = self.output_path("removed_recordings.log")

    def _keep(self, is_wanted: Callable[[Segment], bool]) -> None:
        removed, kept = [], 0

        def edit(recording: Recording) -> bool:
            nonlocal kept
            recording.segments = list(filter(is_wanted, recording.segments))
            kept += len(recording.segments)
            if is_removed := self.delete_empty_recordings and not recording.segments:
                removed.append(recording.fullname())
            return not is_removed

        with open_corpus(self.bliss_corpus) as corpus:
            write_corpus(corpus, self.out_corpus.get_path(), edit)
        log.log(logging.INFO if kept else logging.WARNING, "%d segments are left.", kept)
        if self.delete_empty_recordings:
            with create_text(self.out_removed_recordings) as file:
                file.write("\n".join(removed))


class FilterCorpusBySegmentsJob(_CorpusFilter):
    """``out_corpus`` has the segments that the files list by tag or by name, or with ``invert_match`` the others."""

    def __init__(
        self,
        bliss_corpus: tk.Path,
        segment_file: tk.Path | Sequence[tk.Path],
        compressed: bool = False,
        invert_match: bool = False,
        delete_empty_recordings: bool = False,
    ) -> None:
        super().__init__(bliss_corpus, self.output_path(zipped_if(compressed, "corpus.xml")), delete_empty_recordings)
        self.segment_file_list = [segment_file] if isinstance(segment_file, tk.Path | str) else segment_file
        self.invert_match = invert_match

    def run(self) -> None:
        listed = {tag for file in self.segment_file_list for tag in read_lines(file)}
        self._keep(lambda segment: (segment.fullname() in listed or segment.name in listed) != bool(self.invert_match))


class FilterCorpusBySegmentDurationJob(_CorpusFilter):
    """``out_corpus`` has the segments within these bounds, in seconds, and those whose end is not known."""

    def __init__(
        self,
        bliss_corpus: tk.Path,
        min_duration: float = 0.1,
        max_duration: float = 120.0,
        delete_empty_recordings: bool = False,
    ) -> None:
        super().__init__(bliss_corpus, self.output_path("corpus.xml.gz", cached=True), delete_empty_recordings)
        self.min_duration = min_duration
        self.max_duration = max_duration

    def run(self) -> None:
        self._keep(lambda each: each.end == math.inf or self.min_duration <= each.end - each.start <= self.max_duration)


class _SegmentFilter(MiniJob):
    def __init__(self, segment_files: Mapping[int, tk.Path], invert_match: bool) -> None:
        if not isinstance(segment_files, Mapping) or set(segment_files) != set(range(1, len(segment_files) + 1)):
            raise ValueError("segment_files must be a dict with the keys 1, 2 and so on, such as {1: file}.")
        self.segment_files = segment_files
        self.invert_match = invert_match
        self.out_single_segment_files, self.out_segment_path = segment_outputs(self, len(segment_files))

    def _drop(self, matches: Callable[[str], object]) -> None:
        for number, output in self.out_single_segment_files.items():
            tags = read_lines(self.segment_files[number])
            if not write_lines(output, (tag for tag in tags if bool(matches(tag)) == bool(self.invert_match))):
                log.warning("No segment of %s is left.", self.segment_files[number].get_path())


class FilterSegmentsByListJob(_SegmentFilter):
    """Drops the tags in ``filter_list`` from each file, or with ``invert_match`` all others."""

    def __init__(
        self, segment_files: Mapping[int, tk.Path], filter_list: list[str] | tk.Path, invert_match: bool = False
    ) -> None:
        if not isinstance(filter_list, list | tk.Path):
            raise ValueError(f"filter_list must be a list of tags or a tk.Path, not {filter_list!r:.100}.")
        super().__init__(segment_files, invert_match)
        self.filter_list = filter_list

    def run(self) -> None:
        listed = set(self.filter_list if isinstance(self.filter_list, list) else read_lines(self.filter_list))
        self._drop(listed.__contains__)


class FilterSegmentsByRegexJob(_SegmentFilter):
    """Drops the tags whose beginning matches ``filter_regex`` from each file, or with ``invert_match`` all others."""

    def __init__(self, segment_files: Mapping[int, tk.Path], filter_regex: str, invert_match: bool = False) -> None:
        re.compile(filter_regex)  # to fail in the recipe
        super().__init__(segment_files, invert_match)
        self.filter_regex = filter_regex

    def run(self) -> None:
        self._drop(re.compile(self.filter_regex).match)
