"""Jobs that recognize speech, and that score the result."""

from jobs.recognition.ctc import CtcRecognitionJob
from jobs.recognition.error_rate import ErrorRateJob
from jobs.recognition.scoring import ScliteJob

__all__ = ["CtcRecognitionJob", "ErrorRateJob", "ScliteJob"]
