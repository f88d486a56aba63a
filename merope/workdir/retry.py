"""Lets a job run again."""

from __future__ import annotations

from collections.abc import Mapping

from merope import files
from merope.errors import SetupError
from merope.workdir.attempts import Attempt
from merope.workdir.layout import JobDirectory
from merope.workdir.leftovers import end_leftovers
from merope.workdir.successor import install_successor, prepare_successor
from merope.workdir.tickets import underway_as


def clear_failure(job: JobDirectory) -> None:
    """Make the stopped tasks runnable, with all their tries. The job's files stay, and so do the old logs."""
    tasks = job.started_tasks()
    # Which id of an array should have written a missing output is not known.
    lacking = {task.name for task in tasks if task.lacks_outputs()}
    stopped = [task for task in tasks if (task.name in lacking or not task.is_finished()) and not underway_as(task)]
    if job.is_finished() or not (stopped or job.is_cancelled()):
        require_idle(job)
        raise SetupError(f"{job.name} has no failed task. To run it anew, with all jobs made from it, add --fresh.")
    for task in stopped:
        task.forget_attempts()
    if job.is_cancelled():
        files.remove(job / "hold")


def start_afresh(job: JobDirectory, carried: Mapping[str, str] | None = None) -> str:
    """Set the job's directory aside, and return its new name. `carried` is as `Job.files_to_resume_from` gives it."""
    require_idle(job)
    for task in job.started_tasks():
        if not task.is_finished():
            end_leftovers(Attempt.latest(task))  # they would go on writing, into the new directory
    prepare_successor(job, carried or {})
    old = files.set_aside(job.path, lambda number: f"{job.path}.cleared.{number:04}")
    install_successor(job)
    return old


def delete(job: JobDirectory) -> None:
    """Of a job that was imported as a link, only the link goes."""
    # Set aside first: a half-deleted directory could still pass for finished.
    files.remove_tree(start_afresh(job))


def require_idle(job: JobDirectory) -> None:
    for task in job.started_tasks():
        if worker := underway_as(task):
            raise SetupError(f"{job.name} is running, as {worker}. Wait for it to end, or use `merope cancel`.")
