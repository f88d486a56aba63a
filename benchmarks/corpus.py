"""The memory of the jobs that see all segments of a large corpus."""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.measure import Comparison, measure

_RECORDINGS, _SEGMENTS_EACH, _WORDS_EACH = 10_000, 100, 12

# In an order in which each finds its inputs. Of the shards, only the plan sees the whole corpus.
_JOBS = {
    "Import a manifest": "made",
    "Shuffle and split": "split",
    "Filter": "FilterCorpusBySegmentsJob(corpus, split.out_segments['train'])",
    "Merge": "MergeCorporaJob([corpus], 'all')",
    "To STM": "CorpusToStmJob(corpus)",
    "To a text dict": "texts",
    "Plan 100 feature shards": "CorpusToFeatureHdfJob(corpus, audio={}, shards=100)",
    "Score": "ErrorRateJob(corpus, texts.out_dictionary)",
}

_FIRST_TASK = """
import os, sys
from jobs.audio import *
from jobs.corpus import *
from jobs.recognition import *
from merope import open_workspace
from sisyphus import tk

with open_workspace("."):
    made = ManifestToCorpusJob(tk.Path("manifest.tsv"))
    corpus = made.out_corpus
    split, texts = ShuffleAndSplitSegmentsJob(made.out_segments), CorpusToTextDictJob(corpus)
    job = eval(sys.argv[1])
    os.makedirs(folder := job._sis_path("output", abspath=True))
    os.chdir(folder)
    getattr(job, next(job.tasks()).name())()
"""


def million_segments(directory: Path) -> Iterator[Comparison]:
    soundfile.write(directory / "silence.wav", np.zeros(8000 * _SEGMENTS_EACH), 8000)
    random = np.random.default_rng(0)
    with open(directory / "manifest.tsv", "w", encoding="utf-8") as manifest:
        manifest.write("audio\tstart\tend\ttext\n")
        for recording in range(_RECORDINGS):
            (directory / f"{recording}.wav").symlink_to("silence.wav")
            for start, words in enumerate(random.integers(20_000, size=(_SEGMENTS_EACH, _WORDS_EACH)).tolist()):
                manifest.write(f"{recording}.wav\t{start}\t{start + 1}\t{' '.join(f'w{word}' for word in words)}\n")
    for work, job in _JOBS.items():
        yield Comparison(work, measure(directory, sys.executable, "-c", _FIRST_TASK, job).megabytes, None, "MB")
