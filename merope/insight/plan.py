"""Where each job of the graph stands, and what is in its way. Every view starts from this."""

from __future__ import annotations

import enum
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from merope.dependencies import creators, in_running_order, walk
from merope.job import Job, label
from merope.manager import problems
from merope.manager.frontier import Waiter, awaits_end_of_job
from merope.manager.observer import Observer, Problem
from merope.manager.overview import present_task, state_of
from merope.manager.staleness import Staleness
from merope.manager.states import State
from merope.paths import AbstractPath, in_order
from merope.targets import Callback
from merope.workspace import Workspace


class Standing(enum.StrEnum):
    """The most urgent first."""

    FAILED = "failed"
    OUTDATED = "outdated"
    HELD = "held"
    BLOCKED = "blocked"  # it waits for something that will not come by itself
    RUNNING = "running"
    QUEUED = "queued"
    READY = "ready"
    WAITING = "waiting"
    FINISHED = "finished"
    UNNEEDED = "unneeded"  # not finished, but all that was made from it is


_STANDINGS = {
    State.ERROR: Standing.FAILED,
    State.NOT_RESUMABLE: Standing.FAILED,
    State.RETRIES_USED_UP: Standing.FAILED,
    State.HOLD: Standing.HELD,
    State.RUNNING: Standing.RUNNING,
    State.QUEUED: Standing.QUEUED,
    State.RUNNABLE: Standing.READY,
    State.RESUMABLE: Standing.READY,
    State.WAITING: Standing.WAITING,
}


@dataclass(slots=True)
class Entry:
    job: Job
    standing: Standing
    problem: Problem | None = None  # its own, or the one at the root of what blocks it


class Plan:
    """The files are read once, when it is made. Neither an engine is asked nor a callback called."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.entries: dict[Job, Entry] = {}
        self.to_do: list[Entry] = []  # what the outputs still need, each job after those that it needs
        self.problems: dict[Problem, list[Job]] = {}  # each with the jobs that it blocks
        self._raised = problems.Problems(Observer())
        self._staleness = Staleness(self._raised, workspace.configs)
        self._absent: dict[AbstractPath, Problem | None] = {}

        for job in walk(self._roots(), {}):
            self._take(job)
        self._find_stale()
        needed = walk(self._roots(), {}, enter=lambda job: not job._sis_is_finished)
        for job in in_running_order(job for job in needed if not job._sis_is_finished):
            self.to_do.append(entry := self.entries[job])
            self._raised.guard(job, self._judge, entry)
            if problem := self._raised.standing.get((job, "raised")):
                self._stop(entry, Standing.FAILED, problem)
        for target in workspace.targets:
            for path in in_order(target.needs()):
                if problem := self._obstacle(path, target):
                    self.problems.setdefault(problem, [])

    @property
    def may_grow(self) -> bool:
        """Whether a run can bring in jobs that are not known yet."""
        waiting = bool(self.workspace.async_configs and self.workspace.async_configs.unfinished)
        has_callbacks = any(isinstance(each, Callback) and each.name != "async_run" for each in self.workspace.targets)
        unsettled = (job for job in self.entries if job._sis_update_possible())
        return waiting or has_callbacks or any(self._may_add_inputs(job) for job in unsettled)

    def counts(self) -> dict[Standing, int]:
        found = Counter(entry.standing for entry in self.entries.values())
        return {standing: found[standing] for standing in Standing if found[standing]}

    def jobs_that_are(self, *standings: Standing) -> list[Job]:
        return sorted((job for job, entry in self.entries.items() if entry.standing in standings), key=label)

    def _roots(self) -> Iterator[Job]:
        return (job for target in self.workspace.targets for job in creators(target.needs()))

    def _take(self, job: Job) -> None:
        job._sis_is_finished = False  # it may have been set aside since an earlier plan
        self.entries[job] = Entry(job, Standing.FINISHED if job._sis_finished() else Standing.UNNEEDED)
        if job._sis_update_possible():
            self._raised.guard(job, job._sis_runnable)

    def _may_add_inputs(self, job: Job) -> bool:
        return (job, "raised") in self._raised.standing or not job._sis_all_path_available()

    def _find_stale(self) -> None:
        outdated = {}
        for job, entry in self.entries.items():
            self._staleness.examine(job)
            if self._staleness.is_outdated(job):
                found = self._raised.standing
                outdated[job] = found.get((job, "outdated")) or found[job, "raised"]
                self._stop(entry, Standing.OUTDATED, outdated[job])
        for job in in_running_order(self.entries) if outdated else ():
            withheld = creators(filter(self._staleness.withholds, job._sis_inputs))
            if withheld and job not in outdated and (problem := self.entries[withheld[0]].problem):
                self._block(self.entries[job], problem)

    def _judge(self, entry: Entry) -> None:
        if entry.problem:
            return
        job, settings = entry.job, self.workspace.settings
        obstacles = [problem for path in in_order(job._sis_inputs) if (problem := self._obstacle(path, job))]
        state = state_of(job, settings)
        entry.standing = _STANDINGS[state]
        if entry.standing is Standing.FAILED:
            units = [unit for unit, status in present_task(job, settings) if status.state is state]
            if units:  # or a manager has just cleared it
                self._stop(entry, Standing.FAILED, problems.stopped(units[0], state, None))
        elif entry.standing is Standing.HELD:
            self._stop(entry, Standing.HELD, problems.held(job))
        elif entry.standing in (Standing.WAITING, Standing.READY):
            for problem in reversed(dict.fromkeys(obstacles)):
                self._block(entry, problem)

    def _obstacle(self, path: AbstractPath, waiter: Waiter) -> Problem | None:
        if path.creator is not None and not path.creator._sis_is_finished:
            problem = self.entries[path.creator].problem
            return problem if problem and (awaits_end_of_job(path) or not path.available()) else None
        if path not in self._absent:
            must_exist = self.workspace.settings.TASK_INPUTS_MUST_BE_AVAILABLE and path._available is None
            is_there = path.available() and (not must_exist or os.path.exists(path.get_path()))
            self._absent[path] = None if is_there else problems.never_arrives(path, [waiter], None)
        return self._absent[path]

    def _stop(self, entry: Entry, standing: Standing, problem: Problem) -> None:
        entry.standing, entry.problem = standing, problem
        self.problems.setdefault(problem, [])

    def _block(self, entry: Entry, problem: Problem) -> None:
        entry.standing, entry.problem = Standing.BLOCKED, problem
        self.problems.setdefault(problem, []).append(entry.job)
