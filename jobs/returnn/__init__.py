"""Jobs that configure and run the training runtime, as in ``i6_core.returnn``."""

from jobs.returnn.config import CodeWrapper, ReturnnConfig, ReturnnConfigV2, WriteReturnnConfigJob
from jobs.returnn.forward import ReturnnForwardJobV2
from jobs.returnn.plot import PlotScoresJob
from jobs.returnn.process import ReturnnError
from jobs.returnn.training import GetBestEpochJob, GetBestPtCheckpointJob, PtCheckpoint, ReturnnTrainingJob

__all__ = [
    "CodeWrapper",
    "GetBestEpochJob",
    "GetBestPtCheckpointJob",
    "PlotScoresJob",
    "PtCheckpoint",
    "ReturnnConfig",
    "ReturnnConfigV2",
    "ReturnnError",
    "ReturnnForwardJobV2",
    "ReturnnTrainingJob",
    "WriteReturnnConfigJob",
]
