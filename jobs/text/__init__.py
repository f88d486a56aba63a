"""Jobs for text files, as in ``i6_core.text``."""

from jobs.text.processing import (
    ConcatenateJob,
    HeadJob,
    PipelineJob,
    SetDifferenceJob,
    SplitTextFileJob,
    TailJob,
    TakeNRandomLinesJob,
    WriteToCsvFileJob,
    WriteToTextFileJob,
)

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
