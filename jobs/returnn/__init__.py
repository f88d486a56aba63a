"""Jobs that configure and run the training runtime, as in ``i6_core.returnn``."""

from jobs.returnn.compile import TorchOnnxExportJob
from jobs.returnn.config import CodeWrapper, ReturnnConfig, ReturnnConfigV2, WriteReturnnConfigJob, unparse_python
from jobs.returnn.dataset import ExtractDatasetMeanStddevJob
from jobs.returnn.forward import ReturnnForwardJob, ReturnnForwardJobV2
from jobs.returnn.hdf import BlissToPcmHDFJob, ReturnnDumpHDFJob
from jobs.returnn.oggzip import BlissToOggZipJob
from jobs.returnn.plot import PlotScoresJob
from jobs.returnn.process import ReturnnError
from jobs.returnn.search import (
    ReturnnComputeWERJob,
    SearchBeamJoinScoresJob,
    SearchBPEtoWordsJob,
    SearchCollapseRepeatedLabelsJob,
    SearchOutputRawReplaceJob,
    SearchRemoveLabelJob,
    SearchTakeBestJob,
    SearchWordsDummyTimesToCTMJob,
    SearchWordsToCTMJob,
)
from jobs.returnn.training import (
    AverageTorchCheckpointsJob,
    GetBestEpochJob,
    GetBestPtCheckpointJob,
    PtCheckpoint,
    ReturnnTrainingJob,
)
from jobs.returnn.vocabulary import ReturnnVocabFromPhonemeInventory

__all__ = [
    "AverageTorchCheckpointsJob",
    "BlissToOggZipJob",
    "BlissToPcmHDFJob",
    "CodeWrapper",
    "ExtractDatasetMeanStddevJob",
    "GetBestEpochJob",
    "GetBestPtCheckpointJob",
    "PlotScoresJob",
    "PtCheckpoint",
    "ReturnnComputeWERJob",
    "ReturnnConfig",
    "ReturnnConfigV2",
    "ReturnnDumpHDFJob",
    "ReturnnError",
    "ReturnnForwardJob",
    "ReturnnForwardJobV2",
    "ReturnnTrainingJob",
    "ReturnnVocabFromPhonemeInventory",
    "SearchBPEtoWordsJob",
    "SearchBeamJoinScoresJob",
    "SearchCollapseRepeatedLabelsJob",
    "SearchOutputRawReplaceJob",
    "SearchRemoveLabelJob",
    "SearchTakeBestJob",
    "SearchWordsDummyTimesToCTMJob",
    "SearchWordsToCTMJob",
    "TorchOnnxExportJob",
    "WriteReturnnConfigJob",
    "unparse_python",
]
