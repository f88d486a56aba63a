"""What a run tells those who watch it."""

from __future__ import annotations

from dataclasses import dataclass

from merope.job import Job
from merope.manager.dispatcher import Worker
from merope.paths import AbstractPath


@dataclass(frozen=True, kw_only=True)
class Problem:
    """Why a run does not get all its outputs."""

    subject: str
    cause: str
    advice: str = ""
    log: str | None = None


@dataclass(frozen=True, kw_only=True)
class Progress:
    workers: list[Worker]
    queued: int
    jobs_done: int
    jobs_to_do: int  # in this run, the done ones included


@dataclass(frozen=True, kw_only=True)
class Outcome:
    jobs_done: int
    jobs_left: int
    outputs: dict[str, AbstractPath]
    reports: dict[str, str]
    problems: list[Problem]


class Observer:
    """Shows nothing. Views override what they show."""

    def started(self, worker: Worker) -> None: ...
    def interrupted(self, worker: Worker) -> None: ...
    def waiting(self, what: str) -> None: ...
    def finished(self, job: Job) -> None: ...
    def failed(self, problem: Problem) -> None: ...
    def update(self, progress: Progress) -> None: ...
    def close(self) -> None: ...
