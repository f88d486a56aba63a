"""The jobs of ``i6_core.returnn.search`` that work on a search's results. Their ids name this module."""

from jobs.returnn.search_edits import (
    SearchBeamJoinScoresJob,
    SearchBPEtoWordsJob,
    SearchCollapseRepeatedLabelsJob,
    SearchOutputRawReplaceJob,
    SearchRemoveLabelJob,
    SearchTakeBestJob,
)
from jobs.returnn.search_scoring import ReturnnComputeWERJob, SearchWordsDummyTimesToCTMJob, SearchWordsToCTMJob

__all__ = [
    "ReturnnComputeWERJob",
    "SearchBPEtoWordsJob",
    "SearchBeamJoinScoresJob",
    "SearchCollapseRepeatedLabelsJob",
    "SearchOutputRawReplaceJob",
    "SearchRemoveLabelJob",
    "SearchTakeBestJob",
    "SearchWordsDummyTimesToCTMJob",
    "SearchWordsToCTMJob",
]
