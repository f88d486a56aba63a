"""What stands in the way of a run, and what to do about each cause."""

from __future__ import annotations

import os
import shlex
import signal
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from merope.errors import SetupError, summarize, user_traceback
from merope.job import Job, label
from merope.manager.frontier import Waiter
from merope.manager.observer import Observer, Problem
from merope.manager.states import State, Unit
from merope.paths import AbstractPath
from merope.workdir.attempts import Attempt
from merope.workdir.tickets import cause_of_interruption

CIRCLE = Problem(subject="The graph", cause="Jobs wait for each other in a circle.", advice="Check add_input().")


class Problems:
    """Those that stand now, oldest first. One that is put right while the run goes on is withdrawn."""

    def __init__(self, observer: Observer) -> None:
        self.standing: dict[Hashable, Problem] = {}
        self._observer = observer

    def report(self, key: Hashable, problem: Problem) -> bool:
        """Say whether it is news."""
        if is_news := self.standing.get(key) != problem:
            self.standing[key] = problem
            self._observer.failed(problem)
        return is_news

    def withdraw(self, key: Hashable) -> None:
        self.standing.pop(key, None)

    def guard(self, culprit: Waiter, action: Callable[..., object], *arguments: Any) -> None:
        """Recipes' code runs in the manager too. If it raises, that is the failure of one job, not of the run."""
        try:
            action(*arguments)
        except (Exception, SystemExit) as error:
            self.report((culprit, "raised"), raised(describe(culprit), error))


def describe(waiter: Waiter) -> str:
    return label(waiter) if isinstance(waiter, Job) else f"{type(waiter).__name__.lower()} {waiter.name}"


def stopped(unit: Unit, state: State, exit_status: int | None) -> Problem:
    """A task that the manager will not start again by itself."""
    files = unit.files
    advice = f"Once the cause is gone: merope retry {shlex.quote(label(unit.job))}"
    record, known = Attempt.latest(files).record(), cause_of_interruption(files)
    how = f" by {known}" if known else _how(-record.signal if record and record.signal else exit_status)
    if state is State.ERROR:
        cause = files.failure()
        if files.lacks_outputs():
            advice += f"\nIf the file was deleted, restore it, or {_run_anew(unit.job)}"
    elif unit.task.continuable and exit_status == 0:
        cause = "The task is continuable, and keeps ending without releasing the outputs that are needed."
    elif state is State.NOT_RESUMABLE:
        cause = f"The task was interrupted{how}, and is not declared resumable."
    else:
        cause = f"The task was interrupted again and again{how}, without making progress."
    return Problem(
        subject=f"{label(unit.job)}, task {unit.name}",
        cause=cause,
        advice=advice,
        log=next(filter(os.path.exists, (files.log, files.engine_log)), None),
    )


def _how(exit_status: int | None) -> str:
    if exit_status is None:
        return ""
    if exit_status == 0:
        return " by a call of os._exit(0) or exec"
    number = -exit_status if exit_status < 0 else exit_status - 128
    if number == signal.SIGKILL:
        return " by SIGKILL, perhaps for lack of memory"
    return f" by the signal {number} ({signal.strsignal(number)})" if 0 < number < signal.NSIG else ""


def raised(subject: str, error: BaseException) -> Problem:
    """The recipe's own code failed in the manager, as in `tasks()` or a report."""
    if isinstance(error, SetupError):
        return Problem(subject=subject, cause=str(error))
    cause = summarize(error)
    return Problem(subject=subject, cause=cause, advice=user_traceback(error).removesuffix(cause).rstrip())


def held(job: Job) -> Problem:
    if job._sis_directory().is_cancelled():
        advice = f"To let it run again: merope retry {shlex.quote(label(job))}"
        return Problem(subject=label(job), cause="The job was cancelled.", advice=advice)
    holder = "the call of hold() in the recipe" if job._sis_hold_job else f"the file {job._sis_directory() / 'hold'}"
    return Problem(subject=label(job), cause="The job is on hold.", advice=f"Remove {holder} to run it.")


def outdated(job: Job, reason: str, configs: Sequence[str]) -> Problem:
    command = shlex.join(["merope", "continue", label(job), *configs])
    return Problem(
        subject=label(job),
        cause=reason,
        advice=f"Take the change back, or list the jobs that it makes stale and go ahead: {command}",
    )


def declined(job: Job) -> Problem:
    return Problem(subject=label(job), cause="You chose not to start the job.")


def never_arrives(path: AbstractPath, waiters: list[Waiter], error: Exception | None) -> Problem:
    """A needed file that no unfinished job is going to write."""
    if error:
        return raised(f"Whether {path.get_path()} is available", error)
    needed = f"{path.get_path()}, which {describe(waiters[0])} needs,"
    if path.creator is None:
        return Problem(
            subject="Missing input",
            cause=f"{needed} {'does not exist' if path._available is None else 'is not available'}.",
            advice="Put the file there, or correct its tk.Path in the recipe.",
        )
    return Problem(
        subject=label(path.creator),
        cause=f"The job is finished, but {needed} is not available.",
        advice=f"Restore the file, or {_run_anew(path.creator)}",
    )


def set_aside_meanwhile(job: Job) -> Problem:
    return Problem(
        subject=label(job),
        cause="The job was set aside or removed after this run had taken it for finished.",
        advice="Start another run, which computes it anew.",
    )


def _run_anew(job: Job) -> str:
    return (
        f"run the job anew, with all jobs made from it: merope retry --fresh {shlex.quote(label(job))}\n"
        "If it always gives the same results, --keep_dependents spares those jobs."
    )
