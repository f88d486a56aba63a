"""What the files say about one worker's share of a job, and what to request for its next attempt."""

from __future__ import annotations

import enum
import functools
from dataclasses import dataclass

from merope.attempts import Attempt, Record
from merope.job import Job
from merope.job_directory import TaskFiles
from merope.requirements import Requirements
from merope.settings import Settings
from merope.submit_log import Submission, submissions
from merope.task import Task


class State(enum.StrEnum):
    """The values are Sisyphus's names."""

    RUNNABLE = "runnable"
    RUNNING = "running"
    FINISHED = "finished"
    ERROR = "error"
    RESUMABLE = "interrupted_resumable"
    NOT_RESUMABLE = "interrupted_not_resumable"
    RETRIES_USED_UP = "retry_error"


@dataclass(frozen=True, eq=False)
class Unit:
    """One task id of one task of one job."""

    job: Job
    task: Task
    number: int

    @functools.cached_property
    def files(self) -> TaskFiles:
        return TaskFiles(self.job._sis_directory(), self.task.name(), self.number)

    @property
    def name(self) -> str:
        return self.task.name() if self.task._parallel == 1 else f"{self.task.name()}.{self.number}"


@dataclass(frozen=True)
class Status:
    state: State
    attempt: Attempt  # the latest one
    worker: Record | None = None  # while it runs


def status_of(unit: Unit, settings: Settings) -> Status:
    while True:
        attempt = Attempt.latest(unit.files)
        if worker := attempt.live_record():
            return Status(State.RUNNING, attempt, worker)
        state = _state_at_rest(unit, settings)
        if not attempt.next().exists():  # or another manager's worker has begun, and the files were not at rest
            return Status(state, attempt)


def _state_at_rest(unit: Unit, settings: Settings) -> State:
    files = unit.files
    if files.is_finished() or files.job.is_finished():
        return State.FINISHED
    if files.has_failed():
        return State.RUNNABLE if files.earlier_failures() + 1 < unit.task.tries else State.ERROR
    if files.is_started() and not unit.task.resumeable():
        return State.NOT_RESUMABLE
    fractions = [entry.get("completed_fraction") or 0 for entry in submissions(files)]
    now = (unit.job.completed_fraction() or 0) if fractions else 0
    if sum(fraction >= now for fraction in fractions) > settings.MAX_SUBMIT_RETRIES + files.earlier_failures():
        return State.RETRIES_USED_UP
    return State.RESUMABLE if files.is_started() else State.RUNNABLE


def requests_after_history(unit: Unit, request: Requirements, settings: Settings) -> list[Requirements]:
    """What earlier attempts make of the recipe's `request`: raised where the last one ran out, then as it was."""
    history = submissions(unit.files)
    if not history:
        return []
    last = {key: _kept(key, value, history) for key, value in request.items()}
    usage = unit.files.usage()
    update = unit.task._update_rqmt or settings.update_engine_rqmt
    return [update(last_rqmt=dict(last), last_usage=usage), last] if usage else [last]


def _kept(key: str, value: object, history: list[Submission]) -> object:
    """A raised value lasts until the recipe changes that key."""
    return history[-1].get(key, value) if history[0].get(key) == value else value
