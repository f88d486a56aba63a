"""What the files say about one worker's share of a job, and what to request for its next attempt."""

from __future__ import annotations

import enum
import itertools
from dataclasses import dataclass

from merope.job import Job
from merope.requirements import Requirements
from merope.settings import Settings
from merope.task import Task
from merope.workdir.attempts import Attempt, Record, sisyphus_worker
from merope.workdir.layout import TaskFiles
from merope.workdir.submit_log import Submission, submissions


class State(enum.StrEnum):
    """The values are Sisyphus's names. A job is in the first state that any id of its present task is in."""

    ERROR = "error"
    RESUMABLE = "interrupted_resumable"
    NOT_RESUMABLE = "interrupted_not_resumable"
    RUNNABLE = "runnable"
    RUNNING = "running"
    RETRIES_USED_UP = "retry_error"
    FINISHED = "finished"
    # Of whole jobs
    HOLD = "hold"
    WAITING = "waiting"
    # Of files from outside the graph
    INPUT_MISSING = "input_missing"
    INPUT_PATH = "input_path"


@dataclass(frozen=True, eq=False, slots=True)
class Unit:
    """One task id of one task of one job."""

    job: Job
    task: Task
    number: int

    @property
    def files(self) -> TaskFiles:
        return self.task.files(self.number)

    @property
    def name(self) -> str:
        return self.task.name() if self.task._parallel == 1 else f"{self.task.name()}.{self.number}"


def units_of(job: Job, task: Task) -> list[Unit]:
    return [Unit(job, task, number) for number in task.task_ids()]


@dataclass(frozen=True)
class Status:
    state: State
    attempt: Attempt  # the latest one
    worker: Record | None = None  # while one of Merope's runs it
    stranger: str | None = None  # while one of Sisyphus's does


def status_of(unit: Unit, settings: Settings) -> Status:
    files = unit.files
    while True:
        attempt = Attempt.latest(files)
        if worker := attempt.live_record():
            return Status(State.RUNNING, attempt, worker=worker)
        # Asked before the markers are read, or a worker that ends in between would look interrupted.
        stranger = sisyphus_worker(files, attempt)
        state = _state_at_rest(unit, files, settings)
        if stranger and state is not State.FINISHED:
            return Status(State.RUNNING, attempt, stranger=stranger)
        if not attempt.next().exists():  # or another manager's worker has begun, and the files were not at rest
            return Status(state, attempt)


def _state_at_rest(unit: Unit, files: TaskFiles, settings: Settings) -> State:
    if files.is_finished() or files.job.is_finished():
        return State.FINISHED
    if files.has_failed():
        return State.RUNNABLE if files.earlier_failures() + 1 < unit.task.tries else State.ERROR
    if not files.is_started():
        return State.RUNNABLE
    if not unit.task.resumeable():
        return State.NOT_RESUMABLE
    attempts = {entry.get("attempt", -line): entry for line, entry in enumerate(submissions(files), 1)}
    fractions = [entry.get("completed_fraction") or 0 for entry in attempts.values()]
    fruitless = _fruitless(fractions, now=unit.job.completed_fraction() or 0)
    if fruitless > settings.MAX_SUBMIT_RETRIES + files.earlier_failures():
        return State.RETRIES_USED_UP
    return State.RESUMABLE


def _fruitless(fractions: list[float], now: float) -> int:
    """The attempts since the progress last grew, or those that began where it is now, if it goes round in circles.

    That earlier ones began further on says nothing: the fraction drops when a recipe asks for more.
    """
    steps = list(itertools.pairwise([*fractions, now]))
    stalled = list(itertools.takewhile(lambda step: step[0] >= step[1], reversed(steps)))
    return max(len(stalled), fractions.count(now))


def requests_after_history(unit: Unit, request: Requirements, settings: Settings) -> list[Requirements]:
    """What earlier attempts make of the recipe's `request`: raised where the last one ran out, then as it was."""
    files = unit.files
    if not (files.is_started() and (history := submissions(files))):
        return []
    last = {key: _kept(key, value, history) for key, value in request.items()}
    usage = {} if files.has_failed() else files.usage()  # an exception is no sign that something ran out
    update = unit.task._update_rqmt or settings.update_engine_rqmt
    return [update(last_rqmt=dict(last), last_usage=usage), last] if usage else [last]


def _kept(key: str, value: object, history: list[Submission]) -> object:
    """A raised value lasts until the recipe changes that key."""
    return history[-1].get(key, value) if history[0].get(key) == value else value
