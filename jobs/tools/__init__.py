"""Jobs that fetch and unpack things, as in ``i6_core.tools``."""

from jobs.tools.archive import ExtractArchiveJob
from jobs.tools.download import DownloadJob
from jobs.tools.git import CloneGitRepositoryJob
from jobs.tools.parameter_tuning import GetOptimalParametersAsVariableJob

__all__ = ["CloneGitRepositoryJob", "DownloadJob", "ExtractArchiveJob", "GetOptimalParametersAsVariableJob"]
