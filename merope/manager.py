"""Runs the graph to its end. It sleeps until a worker ends, and then looks only at what that can have changed."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Protocol

from merope import problems
from merope.dispatcher import Dispatcher, Request, Worker
from merope.graph import Frontier, Waiter, jobs_behind
from merope.job import Job
from merope.job_setup import set_up
from merope.links import Links
from merope.paths import AbstractPath
from merope.problems import Problem
from merope.publisher import Publisher
from merope.states import State, Unit, status_of
from merope.task import Task
from merope.workspace import Workspace

# How often to look for what sends no event: early outputs, outside files, other managers' workers.
_POLL_SECONDS = 0.5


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


class Observer(Protocol):
    def started(self, worker: Worker) -> None: ...
    def finished(self, job: Job) -> None: ...
    def failed(self, problem: Problem) -> None: ...
    def update(self, progress: Progress) -> None: ...


@dataclass
class _Underway:
    """A job whose inputs are there."""

    tasks: list[Task]
    position: int = 0
    open_units: set[Unit] = field(default_factory=set)
    is_set_up: bool = False


class Manager:
    def __init__(self, workspace: Workspace, observer: Observer) -> None:
        self._workspace = workspace
        self._settings = workspace.settings
        self._observer = observer
        self._frontier = Frontier(files_must_exist=self._settings.TASK_INPUTS_MUST_BE_AVAILABLE)
        self._dispatcher = Dispatcher(workspace)
        self._links = Links(self._settings)
        self._publisher = Publisher(self._links)
        self._targets_taken = 0
        self._aliased: set[Job] = set()
        self._underway: dict[Job, _Underway] = {}
        self._jobs_done = 0
        self._problems: list[Problem] = []

    def run(self) -> Outcome:
        """Run all that can run. One job's failure stops only what depends on it."""
        self._start_what_is_ready()
        while self._dispatcher.workers:
            self._publisher.draft_due_reports()
            self._observer.update(self.progress())
            for unit in self._dispatcher.ended(_POLL_SECONDS):
                with self._blaming(unit.job):
                    self._review(unit)
            self._frontier.recheck(None)
            for job in {unit.job for unit in self._dispatcher.workers}:
                self._frontier.recheck(job)
            self._start_what_is_ready()
        for report in self._publisher.expected_reports():
            with self._blaming(report):
                self._publisher.conclude(report)
        self._explain_what_is_missing()
        return Outcome(
            jobs_done=self._jobs_done,
            jobs_left=len(self._frontier.jobs) - self._jobs_done,
            outputs=self._publisher.outputs,
            reports=self._publisher.reports,
            problems=self._problems,
        )

    def progress(self) -> Progress:
        return Progress(
            workers=list(self._dispatcher.workers.values()),
            queued=self._dispatcher.queued,
            jobs_done=self._jobs_done,
            jobs_to_do=len(self._frontier.jobs),
        )

    def _start_what_is_ready(self) -> None:
        while True:
            self._take_new_targets()
            if (waiter := self._frontier.next_ready()) is not None:
                with self._blaming(waiter):
                    if isinstance(waiter, Job):
                        self._begin(waiter)
                    else:
                        self._publisher.deliver(waiter)
            elif request := self._dispatcher.next_that_fits():
                with self._blaming(request.unit.job):
                    self._review(request.unit, admitted=request)
            else:
                return

    def _take_new_targets(self) -> None:
        """Callbacks and `update()` may register more while the graph runs."""
        for target in self._workspace.targets[self._targets_taken :]:
            self._targets_taken += 1
            with self._blaming(target):
                self._publisher.expect(target)
                self._wait(target, target.needs())

    def _wait(self, waiter: Waiter, paths: set[AbstractPath]) -> None:
        for job in jobs_behind(paths, self._aliased):
            with self._blaming(job):
                self._links.add_aliases(job)
        self._frontier.wait(waiter, paths)

    def _begin(self, job: Job) -> None:
        known = set(job._sis_inputs)
        job.update()
        if added := job._sis_inputs - known:
            self._wait(job, added)
        elif job._sis_hold_job or job._sis_directory().is_held():
            set_up(job)
            self._fail(problems.held(job))
        else:
            self._underway[job] = _Underway(job._sis_tasks())
            self._begin_next_task(job)

    def _begin_next_task(self, job: Job) -> None:
        underway = self._underway[job]
        while underway.position < len(underway.tasks):
            task = underway.tasks[underway.position]
            underway.position += 1
            if units := [Unit(job, task, number) for number in task.task_ids()]:
                underway.open_units = set(units)
                for unit in units:
                    self._review(unit)
                return
        self._finish(job)

    def _review(self, unit: Unit, admitted: Request | None = None) -> None:
        """Act on what the files say now. A unit is reviewed again when there is room for it and when it ends."""
        underway = self._underway[unit.job]
        status = status_of(unit, self._settings)
        if status.worker:
            self._dispatcher.adopt(unit, status.attempt, status.worker)
            self._observer.started(self._dispatcher.workers[unit])
        elif status.state is State.FINISHED:
            underway.open_units.remove(unit)
            if not underway.open_units:
                self._begin_next_task(unit.job)
        elif status.state not in (State.RUNNABLE, State.RESUMABLE):
            self._fail(problems.stopped(unit, status.state))
        elif admitted is None:
            self._dispatcher.enqueue(unit)
        else:
            if not underway.is_set_up:
                set_up(unit.job)
                underway.is_set_up = True
            self._dispatcher.start(admitted, status.attempt.next())
            self._observer.started(self._dispatcher.workers[unit])

    def _finish(self, job: Job) -> None:
        tasks = [task for task in self._underway.pop(job).tasks if task.task_ids()]
        if not job._sis_finished():
            if not tasks:
                set_up(job)
            if absent := self._frontier.absent_outputs(job):
                self._reject(job, tasks, absent)
                return
            job._sis_directory().mark_finished()
            self._settings.on_job_finished(job)
        self._jobs_done += 1
        self._observer.finished(job)
        self._frontier.recheck(job)

    def _reject(self, job: Job, tasks: list[Task], absent: list[AbstractPath]) -> None:
        reason = f"The job ended without writing {', '.join(path.get_path() for path in absent)}."
        if not tasks:
            raise FileNotFoundError(reason)
        last = Unit(job, tasks[-1], 1)
        last.files.mark_failed(reason)
        self._fail(problems.stopped(last, State.ERROR))

    def _explain_what_is_missing(self) -> None:
        for path, waiters in self._frontier.awaited():
            if path.creator is None or path.creator._sis_finished():
                self._problems.append(problems.never_arrives(path, waiters))
        if self._publisher.pending and not self._problems:
            self._problems.append(
                Problem(subject="The graph", cause="Jobs wait for each other in a circle.", advice="Check add_input().")
            )

    def _fail(self, problem: Problem) -> None:
        first_of_job = problem.job is not None and all(other.job is not problem.job for other in self._problems)
        self._problems.append(problem)
        self._observer.failed(problem)
        if first_of_job:
            self._settings.on_job_failure(problem.job)

    @contextlib.contextmanager
    def _blaming(self, waiter: Waiter) -> Iterator[None]:
        """Recipes' code runs in the manager too. If it raises, that is the failure of one job, not of the run."""
        try:
            yield
        except (Exception, SystemExit) as error:
            self._fail(problems.raised(waiter, error))
