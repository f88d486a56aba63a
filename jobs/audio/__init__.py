"""Jobs that prepare audio for training."""

from jobs.audio.features import CorpusToFeatureHdfJob

__all__ = ["CorpusToFeatureHdfJob"]
