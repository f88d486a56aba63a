"""Jobs that configure and run the training runtime, as in ``i6_core.returnn``."""

from jobs.returnn.compile import TorchOnnxExportJob
from jobs.returnn.config import CodeWrapper, ReturnnConfig, ReturnnConfigV2, WriteReturnnConfigJob, unparse_python
from jobs.returnn.forward import ReturnnForwardJob, ReturnnForwardJobV2
from jobs.returnn.plot import PlotScoresJob
from jobs.returnn.process import ReturnnError
from jobs.returnn.training import (
    AverageTorchCheckpointsJob,
    GetBestEpochJob,
    GetBestPtCheckpointJob,
    PtCheckpoint,
    ReturnnTrainingJob,
)

__all__ = [
    "AverageTorchCheckpointsJob",
    "CodeWrapper",
    "GetBestEpochJob",
    "GetBestPtCheckpointJob",
    "PlotScoresJob",
    "PtCheckpoint",
    "ReturnnConfig",
    "ReturnnConfigV2",
    "ReturnnError",
    "ReturnnForwardJob",
    "ReturnnForwardJobV2",
    "ReturnnTrainingJob",
    "TorchOnnxExportJob",
    "WriteReturnnConfigJob",
    "unparse_python",
]
