"""The jobs of ``i6_core.returnn.hdf``, whose ids name this module."""

from jobs.returnn.hdf_audio import BlissToPcmHDFJob
from jobs.returnn.hdf_dump import ReturnnDumpHDFJob

__all__ = ["BlissToPcmHDFJob", "ReturnnDumpHDFJob"]
