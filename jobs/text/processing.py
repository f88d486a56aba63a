"""The jobs of ``i6_core.text.processing``, whose ids name this module."""

from jobs.text.combining import ConcatenateJob, SetDifferenceJob
from jobs.text.excerpts import HeadJob, SplitTextFileJob, TailJob, TakeNRandomLinesJob
from jobs.text.pipeline import PipelineJob
from jobs.text.writing import WriteToCsvFileJob, WriteToTextFileJob

__all__ = [
    "ConcatenateJob",
    "HeadJob",
    "PipelineJob",
    "SetDifferenceJob",
    "SplitTextFileJob",
    "TailJob",
    "TakeNRandomLinesJob",
    "WriteToCsvFileJob",
    "WriteToTextFileJob",
]
