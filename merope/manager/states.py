"""What the files say about one worker's share of a job, and what to request for its next attempt."""

from __future__ import annotations

import enum
import itertools
import json
from dataclasses import dataclass
from typing import NamedTuple

from merope.engines.queues import Cause
from merope.job import Job
from merope.requirements import Requirements
from merope.settings import Settings
from merope.task import Task
from merope.workdir.attempts import Attempt, Record, sisyphus_worker
from merope.workdir.layout import TaskFiles
from merope.workdir.submit_log import Submission, submissions
from merope.workdir.tickets import Order, Ticket, cause_of_interruption


class State(enum.StrEnum):
    """The values are Sisyphus's names. A job is in the first state that any id of its present task is in."""

    ERROR = "error"
    RESUMABLE = "interrupted_resumable"
    NOT_RESUMABLE = "interrupted_not_resumable"
    RUNNABLE = "runnable"
    QUEUED = "queue"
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
    ticket: Ticket  # the latest one
    order: Order | None = None  # while that ticket is open
    worker: Record | None = None  # while one of Merope's runs it
    stranger: str | None = None  # while one of Sisyphus's does


class _Position(NamedTuple):
    fraction: float
    mark: str | None

    def is_beyond(self, earlier: _Position) -> bool:
        return self.fraction > earlier.fraction or self.mark not in (None, earlier.mark)


def status_of(unit: Unit, settings: Settings) -> Status:
    files = unit.files
    while True:
        ticket = Ticket.latest(files)
        order = ticket.open_order()
        attempt = Attempt.latest(files)
        if worker := attempt.live_record():
            return Status(State.RUNNING, attempt, ticket, order, worker=worker)
        if order:
            return Status(State.QUEUED, attempt, ticket, order)
        # Asked before the markers are read, or a worker that ends in between would look interrupted.
        stranger = sisyphus_worker(files, attempt)
        state = _state_at_rest(unit, files, settings)
        if stranger and state is not State.FINISHED:
            return Status(State.RUNNING, attempt, ticket, stranger=stranger)
        if not attempt.next().exists():  # or another manager's worker has begun, and the files were not at rest
            return Status(state, attempt, ticket)


def _state_at_rest(unit: Unit, files: TaskFiles, settings: Settings) -> State:
    if files.is_finished() or files.job.is_finished():
        return State.FINISHED
    if files.has_failed():
        return State.RUNNABLE if files.earlier_failures() + 1 < unit.task.tries else State.ERROR
    if not files.is_started():
        return State.RUNNABLE
    if not unit.task.resumeable():
        return State.NOT_RESUMABLE
    attempts = {entry.get("attempt", -line): entry for line, entry in enumerate(_history(files), 1)}
    fruitless = _fruitless([_position(entry) for entry in attempts.values()], now=_position(achievement(unit.job)))
    if fruitless > settings.MAX_SUBMIT_RETRIES + files.earlier_failures():
        return State.RETRIES_USED_UP
    return State.RESUMABLE


def achievement(job: Job) -> Submission:
    """How far the job has come, as it is noted with each submission."""
    noted: Submission = {"completed_fraction": job.completed_fraction()}
    if (mark := job.progress_mark()) is not None:
        noted["progress_mark"] = json.dumps(mark, sort_keys=True)
    return noted


def _position(noted: Submission) -> _Position:
    return _Position(noted.get("completed_fraction") or 0, noted.get("progress_mark"))


def _history(files: TaskFiles) -> list[Submission]:
    """A submission that never led to an attempt says nothing about the task."""
    latest = Attempt.latest(files).number
    return [entry for entry in submissions(files) if entry.get("attempt", 0) <= latest]


def _fruitless(positions: list[_Position], now: _Position) -> int:
    """The attempts since the progress last grew, or those that began where it is now, if it goes round in circles.

    That earlier ones began further on says nothing: the fraction drops when a recipe asks for more.
    """
    steps = list(itertools.pairwise([*positions, now]))
    stalled = list(itertools.takewhile(lambda step: not step[1].is_beyond(step[0]), reversed(steps)))
    return max(len(stalled), positions.count(now))


def requests_after_history(unit: Unit, request: Requirements, settings: Settings) -> list[Requirements]:
    """What earlier attempts make of the recipe's `request`: raised where the last one ran out, then as it was."""
    files = unit.files
    if not (files.is_started() and (history := _history(files))):
        return []
    last = {key: _kept(key, value, history) for key, value in request.items()}
    usage = {} if files.has_failed() else files.usage()  # an exception is no sign that something ran out
    if not usage:
        return [last]
    settled = set()  # the keys that are known not to have been too low
    if (cause := cause_of_interruption(files)) not in (None, Cause.FORGOTTEN):
        usage |= {"out_of_time": cause is Cause.TIME, "out_of_memory": cause is Cause.MEMORY}
        settled = {key for key, limit in (("time", Cause.TIME), ("mem", Cause.MEMORY)) if cause is not limit}
    if _position(achievement(unit.job)).mark not in (None, _position(history[-1]).mark):
        settled.add("time")
    update = unit.task._update_rqmt or settings.update_engine_rqmt
    raised = update(last_rqmt=dict(last), last_usage=usage)
    return [{**raised, **{key: last[key] for key in settled & last.keys()}}, last]


def _kept(key: str, value: object, history: list[Submission]) -> object:
    """A raised value lasts until the recipe changes that key."""
    return history[-1].get(key, value) if history[0].get(key) == value else value
