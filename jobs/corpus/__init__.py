"""Jobs that make, split, filter, merge and convert Bliss corpora, as in ``i6_core.corpus``."""

from jobs.corpus.convert import (
    CorpusReplaceOrthFromReferenceCorpus,
    CorpusReplaceOrthFromTxtJob,
    CorpusToStmJob,
    CorpusToTextDictJob,
    CorpusToTxtJob,
)
from jobs.corpus.filter import (
    FilterCorpusBySegmentDurationJob,
    FilterCorpusBySegmentsJob,
    FilterSegmentsByListJob,
    FilterSegmentsByRegexJob,
)
from jobs.corpus.importing import KaldiToCorpusJob, LibriSpeechToCorpusJob, ManifestToCorpusJob
from jobs.corpus.segments import SegmentCorpusJob, ShuffleAndSplitSegmentsJob, SplitSegmentFileJob
from jobs.corpus.transform import MergeCorporaJob, MergeStrategy

__all__ = [
    "CorpusReplaceOrthFromReferenceCorpus",
    "CorpusReplaceOrthFromTxtJob",
    "CorpusToStmJob",
    "CorpusToTextDictJob",
    "CorpusToTxtJob",
    "FilterCorpusBySegmentDurationJob",
    "FilterCorpusBySegmentsJob",
    "FilterSegmentsByListJob",
    "FilterSegmentsByRegexJob",
    "KaldiToCorpusJob",
    "LibriSpeechToCorpusJob",
    "ManifestToCorpusJob",
    "MergeCorporaJob",
    "MergeStrategy",
    "SegmentCorpusJob",
    "ShuffleAndSplitSegmentsJob",
    "SplitSegmentFileJob",
]
