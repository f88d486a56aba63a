import os
from typing import TYPE_CHECKING

from merope.job import Job, JobSingleton
from merope.workdir.layout import JobDirectory
from merope.workspace import current

__all__ = ["Job", "JobSingleton", "job_finished"]


def job_finished(path: str) -> bool:
    return JobDirectory(*os.path.split(os.path.abspath(path))).is_finished()


if not TYPE_CHECKING:

    def __getattr__(name):
        if name != "created_jobs":
            raise AttributeError(f"module 'sisyphus.job' has no attribute {name!r}")
        return current().jobs
