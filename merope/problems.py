"""Why a run did not get all its outputs, and what to do about each cause."""

from __future__ import annotations

import os
import shlex
from dataclasses import dataclass

from merope.errors import SetupError, summarize, user_traceback
from merope.graph import Waiter
from merope.job import Job, label
from merope.paths import AbstractPath
from merope.states import State, Unit


@dataclass(frozen=True, kw_only=True)
class Problem:
    subject: str
    cause: str
    advice: str = ""
    log: str | None = None
    job: Job | None = None


def describe(waiter: Waiter) -> str:
    return label(waiter) if isinstance(waiter, Job) else f"{type(waiter).__name__.lower()} {waiter.name}"


def stopped(unit: Unit, state: State) -> Problem:
    """A task that the manager will not start again by itself."""
    cause = {
        State.ERROR: unit.files.failure(),
        State.NOT_RESUMABLE: "The task was interrupted, perhaps for lack of memory, and is not declared resumable.",
        State.RETRIES_USED_UP: "The task was interrupted again and again without making progress.",
    }[state]
    return Problem(
        subject=f"{label(unit.job)}, task {unit.name}",
        cause=cause,
        advice=f"Once the cause is gone: merope retry {shlex.quote(label(unit.job))}",
        log=next(filter(os.path.exists, (unit.files.log, unit.files.engine_log)), None),
        job=unit.job,
    )


def raised(waiter: Waiter, error: BaseException) -> Problem:
    """The recipe's own code failed in the manager, as in `tasks()` or a report."""
    details = "" if isinstance(error, SetupError) else user_traceback(error)
    return Problem(
        subject=describe(waiter),
        cause=str(error) if isinstance(error, SetupError) else summarize(error),
        advice=details.removesuffix(summarize(error)).rstrip(),
        job=waiter if isinstance(waiter, Job) else None,
    )


def held(job: Job) -> Problem:
    holder = "the call of hold() in the recipe" if job._sis_hold_job else f"the file {job._sis_directory() / 'hold'}"
    return Problem(subject=label(job), cause="The job is on hold.", advice=f"Remove {holder} to run it.", job=job)


def never_arrives(path: AbstractPath, waiters: list[Waiter]) -> Problem:
    """A needed file that no unfinished job is going to write."""
    needed = f"{path.get_path()}, which {describe(waiters[0])} needs,"
    if path.creator is None:
        return Problem(
            subject="Missing input",
            cause=f"{needed} does not exist.",
            advice="Put the file there, or correct its tk.Path in the recipe.",
        )
    return Problem(
        subject=label(path.creator),
        cause=f"The job is finished, but {needed} is not available.",
        advice=f"Restore the file, or run the job anew: merope retry --fresh {shlex.quote(label(path.creator))}",
        job=path.creator,
    )
