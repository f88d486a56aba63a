"""Lets a job run again."""

from __future__ import annotations

from merope import files
from merope.errors import SetupError
from merope.workdir.attempts import Attempt
from merope.workdir.layout import JobDirectory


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


def delete(job: JobDirectory) -> None:
    """Of a job that was imported as a link, only the link goes."""
    # Set aside first: a half-deleted directory could still pass for finished.
    files.remove_tree(start_afresh(job))


def _require_idle(job: JobDirectory) -> None:
    for task in job.started_tasks():
        if record := Attempt.latest(task).live_record():
            raise SetupError(f"{job.name} is running, as process {record.pid} on {record.host}. Wait for it to end.")
