"""Jobs that make segment files, which have one tag on each line."""

from __future__ import annotations

import random
from collections.abc import Collection, Mapping
from itertools import accumulate, islice, pairwise
from typing import Any, ClassVar

from jobs.lib.arguments import require_count
from jobs.lib.corpus import open_corpus
from jobs.lib.files import output_name, zipped_if
from jobs.lib.mini_job import MiniJob
from jobs.lib.multi_path import MultiOutputPath
from returnn_runtime.formats.text_files import read_lines
from returnn_runtime.formats.text_output import write_lines
from sisyphus import Job, tk

__all__ = ["SegmentCorpusJob", "ShuffleAndSplitSegmentsJob", "SplitSegmentFileJob"]


class SegmentCorpusJob(MiniJob):
    """Cuts the corpus's tags into ``out_single_segment_files[1]`` to ``[num_segments]``, keeping their order."""

    def __init__(self, bliss_corpus: tk.Path, num_segments: int) -> None:
        require_count("num_segments", num_segments)
        self.bliss_corpus = bliss_corpus
        self.num_segments = num_segments
        self.out_single_segment_files, self.out_segment_path = segment_outputs(self, num_segments)

    def run(self) -> None:
        with open_corpus(self.bliss_corpus) as corpus:
            _cut([segment.fullname() for segment in corpus.segments()], self.out_single_segment_files.values())


class SplitSegmentFileJob(MiniJob):
    """Cuts a segment file into ``out_single_segments[1]`` to ``[concurrent]``, keeping its order."""

    def __init__(self, segment_file: tk.Path, concurrent: int = 1) -> None:
        require_count("concurrent", concurrent)
        self.segment_file = segment_file
        self.concurrent = concurrent
        self.out_single_segments, self.out_segment_path = segment_outputs(self, concurrent, cached=True)

    def run(self) -> None:
        _cut(read_lines(self.segment_file), self.out_single_segments.values())


class ShuffleAndSplitSegmentsJob(MiniJob):
    """Gives each name in ``split`` its share of the tags, as ``out_segments[name]``. They are cut in name order."""

    __sis_hash_exclude__: ClassVar = {"zip_output": False}
    default_split: ClassVar = {"train": 0.9, "dev": 0.1}

    def __init__(
        self,
        segment_file: tk.Path,
        split: Mapping[str, float] | None = None,
        shuffle: bool = True,
        shuffle_seed: int = 0x3C5EA3E47D4E0077,
        zip_output: bool = False,
    ) -> None:
        split = dict(self.default_split) if split is None else split
        if not isinstance(split, Mapping) or abs(sum(split.values()) - 1) >= 1e-10 or min(split.values()) <= 0:
            raise ValueError(f"split must be a dict of shares above 0 that sum to 1, not {split!r}.")
        self.segment_file = segment_file
        self.split = split
        self.shuffle = shuffle
        self.shuffle_seed = shuffle_seed
        self.out_segments = {
            name: self.output_path(zipped_if(zip_output, output_name(f"{name}.segments", "split"))) for name in split
        }

    @classmethod
    def hash(cls, parsed_args: dict[str, Any]) -> str:
        return super().hash(parsed_args | ({"split": None} if parsed_args["split"] == cls.default_split else {}))

    def run(self) -> None:
        tags, names = read_lines(self.segment_file), sorted(self.split)
        if self.shuffle:
            random.Random(self.shuffle_seed).shuffle(tags)
        cuts = [int(len(tags) * share) for share in accumulate(self.split[name] for name in names[:-1])]
        for name, (start, end) in zip(names, pairwise([0, *cuts, len(tags)]), strict=True):
            write_lines(self.out_segments[name], tags[start:end])


def segment_outputs(job: Job, count: int, *, cached: bool = False) -> tuple[dict[int, tk.Path], MultiOutputPath]:
    files = {number: job.output_path(f"segments.{number}") for number in range(1, count + 1)}
    return files, MultiOutputPath(job, "segments.$(TASK)", files, cached)


def _cut(tags: list[str], files: Collection[tk.Path]) -> None:
    """The first files get one more."""
    (size, longer), remaining = divmod(len(tags), len(files)), iter(tags)
    for number, file in enumerate(files):
        write_lines(file, islice(remaining, size + (number < longer)))
