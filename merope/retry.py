"""Lets a failed job run again."""

from __future__ import annotations

from merope import files
from merope.attempts import Attempt
from merope.errors import SetupError
from merope.job_directory import JobDirectory


def clear_failure(job: JobDirectory) -> None:
    """Make the unfinished tasks runnable, with all their tries. The job's files stay, and so do the old logs."""
    _require_idle(job)
    stopped = [task for task in job.started_tasks() if not task.is_finished()]
    if job.is_finished() or not stopped:
        raise SetupError(f"{job.name} has no failed task. To run it anew, add --fresh.")
    for task in stopped:
        task.forget_attempts()


def start_afresh(job: JobDirectory) -> str:
    """Set the job's directory aside, and return its new name."""
    _require_idle(job)
    return files.set_aside(job.path, lambda number: f"{job.path}.cleared.{number:04}")


def _require_idle(job: JobDirectory) -> None:
    for task in job.started_tasks():
        if record := Attempt.latest(task).live_record():
            raise SetupError(f"{job.name} is running, as process {record.pid} on {record.host}. Wait for it to end.")
