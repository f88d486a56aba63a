"""Takes each job whose inputs are there through its tasks, to its end or to a stop."""

from __future__ import annotations

import enum
import logging
import os
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field

from merope.errors import SetupError
from merope.job import Job, label, lasting_files
from merope.manager import problems
from merope.manager.dispatcher import Dispatcher, Request, Worker
from merope.manager.frontier import Frontier, may_release_early
from merope.manager.observer import Observer
from merope.manager.patience import Patience
from merope.manager.problems import Problems
from merope.manager.recorder import Recorder
from merope.manager.states import State, Status, Unit, status_of, units_of
from merope.settings import Settings
from merope.task import Task
from merope.workdir.retry import start_afresh
from merope.workdir.uses import is_built_upon

log = logging.getLogger(__name__)


class _Parked(enum.Enum):
    """Why something can go on only after a change that sends no event."""

    STOPPED = enum.auto()  # a person may put it right
    EXPECTING = enum.auto()  # a file or a process is expected, so the run has to go on


@dataclass(slots=True)
class _Underway:
    tasks: list[Task]
    unwatched_inputs: list[str]  # warned of already, or released early by a job that may go on writing them
    position: int = 0  # of the next task
    open_units: set[Unit] = field(default_factory=set)
    last_finished: Unit | None = None
    is_set_up: bool = False
    exit_statuses: dict[Unit, int | None] = field(default_factory=dict)  # of the open units' last workers


@dataclass(kw_only=True)
class Steps:
    """Every decision is made from the files, just before it takes effect: other managers and people change them too."""

    settings: Settings
    frontier: Frontier
    dispatcher: Dispatcher
    problems: Problems
    patience: Patience
    recorder: Recorder
    observer: Observer
    confirm: Callable[[Job], bool]
    on_finished: Callable[[Job], None]

    def __post_init__(self) -> None:
        self._underway: dict[Job, _Underway] = {}
        self._parked: dict[Job | Unit, _Parked] = {}
        self._lately_active: dict[Job, None] = {}
        self._clearings: dict[Job, int] = {}
        self._repeated: set[Job] = set()
        self._strangers: set[Unit] = set()  # announced as run by Sisyphus

    @property
    def expects_a_change(self) -> bool:
        return _Parked.EXPECTING in self._parked.values()

    def take_active_jobs(self) -> list[Job]:
        """Those that may have written outputs since this was last asked."""
        jobs, self._lately_active = self._lately_active, {}
        return list(jobs | dict.fromkeys(unit.job for unit in self.dispatcher.workers))

    def begin(self, job: Job) -> None:
        """Start from the first unfinished task."""
        self._abandon(job)
        if job._sis_finished():
            self.on_finished(job)
        elif job._sis_is_set_to_hold():
            if not job._sis_setup():
                job._sis_setup_directory()
            self._hold(job)
        else:
            self.problems.withdraw(job)
            tasks = [task for task in job._sis_tasks() if task.task_ids()]
            for task in tasks[1:]:
                if not task.finished():
                    self.dispatcher.request_for(Unit(job, task, 1))  # to fail now, not after the tasks before it
            if tasks and tasks[-1].files(1).lacks_outputs() and not self.frontier.absent_outputs(job):
                tasks[-1].files(1).mark_finished()  # the file has come after all, or is no longer needed
            unsettled = [path for path in job._sis_inputs if path.creator and not path.creator._sis_is_finished]
            self._underway[job] = _Underway(tasks, [path.get_path() for path in unsettled])
            self._next_task(job)

    def admit(self, request: Request) -> None:
        """The engine has room for it."""
        self._review(request.unit, request)

    def ended(self, worker: Worker) -> None:
        job = worker.unit.job
        if worker.trouble:
            raise SetupError(worker.trouble)
        if worker.cause:
            self.observer.interrupted(worker)
        self.dispatcher.blame_if_silent(worker)
        if underway := self._underway.get(job):
            underway.exit_statuses[worker.unit] = worker.status
            record, unwatched = worker.attempt.record(), tuple(underway.unwatched_inputs)
            changed = [name for name in record.changed_inputs if not name.startswith(unwatched)] if record else []
            self.recorder.inputs_changed(job, changed)
            underway.unwatched_inputs += changed
        self._lately_active[job] = None
        self._review(worker.unit)

    def poll(self) -> None:
        parked, self._parked = self._parked, {}
        for item in parked:
            if isinstance(item, Job):
                self.problems.guard(item, self.begin, item)
            else:
                self.problems.guard(item.job, self._review, item)

    def _next_task(self, job: Job) -> None:
        underway = self._underway[job]
        while not underway.open_units:
            if underway.position == len(underway.tasks):
                self._finish(job)
                return
            units = units_of(job, underway.tasks[underway.position])
            underway.position += 1
            if finished := [unit for unit in units if unit.files.is_finished()]:
                underway.last_finished = finished[-1]
            underway.open_units = set(units).difference(finished)
        for unit in [unit for unit in units if unit in underway.open_units]:
            self._review(unit)

    def _review(self, unit: Unit, admitted: Request | None = None) -> None:
        """Act on what the files say now. A unit is reviewed again when there is room for it, and when it ends."""
        job = unit.job
        if job not in self._underway or unit not in (underway := self._underway[job]).open_units:
            return  # of a job that has been begun anew since
        if underway.last_finished and not underway.last_finished.files.is_finished():
            self.begin(job)  # its directory was removed, set aside or archived
            return
        status = status_of(unit, self.settings)
        if status.state in (State.RUNNING, State.QUEUED):
            self._follow(unit, status)
        elif status.state is State.FINISHED:
            self.problems.withdraw(unit)
            underway.open_units.remove(unit)
            underway.exit_statuses.pop(unit, None)
            underway.last_finished = unit
            if not underway.open_units:
                self._next_task(job)
        elif reason := self._reason_to_rest(unit, status):
            self._parked[unit] = reason
        elif status.state not in (State.RUNNABLE, State.RESUMABLE):
            self._stop(unit, status.state)
        elif admitted is None:
            self.problems.withdraw(unit)
            self.dispatcher.enqueue(unit)
        else:
            self._start(admitted, status)

    def _follow(self, unit: Unit, status: Status) -> None:
        self.problems.withdraw(unit)
        if status.order:
            self.observer.started(self.dispatcher.follow(unit, status.ticket, status.order))
        elif status.worker:
            self.observer.started(self.dispatcher.adopt(unit, status.attempt, status.worker))
        else:
            if unit not in self._strangers:
                self._strangers.add(unit)
                self.observer.waiting(f"for {label(unit.job)}, which Sisyphus runs as {status.stranger}")
            self._parked[unit] = _Parked.EXPECTING
            self._lately_active[unit.job] = None

    def _reason_to_rest(self, unit: Unit, status: Status) -> _Parked | None:
        """A unit may have no marker and yet not have been interrupted."""
        if status.state in (State.RUNNABLE, State.ERROR) or (record := status.attempt.record()) is None:
            return None
        if record.ending == "paused":
            self.frontier.recheck(unit.job)
            return None if self.frontier.is_awaited(unit.job) else _Parked.STOPPED
        if record.ending in ("finished", "failed"):
            marker = unit.files.marker(of_failure=record.ending == "failed")
            return _Parked.EXPECTING if self.patience.lasts(status.attempt, marker, since=record.ended) else None
        return None

    def _start(self, request: Request, status: Status) -> None:
        job, underway = request.unit.job, self._underway[request.unit.job]
        if job._sis_is_set_to_hold():
            self._hold(job)
        elif not underway.is_set_up and not self.confirm(job):
            self._abandon(job)
            self.problems.report(job, problems.declined(job))
        else:
            if not (underway.is_set_up and os.path.exists(job._sis_directory() / "job.save")):
                self._set_up(job)
            self.observer.started(self.dispatcher.start(request, status))

    def _set_up(self, job: Job) -> None:
        job._sis_setup_directory()
        self.recorder.about_to_run(job)
        self._underway[job].is_set_up = True

    def _hold(self, job: Job) -> None:
        self._abandon(job)
        self._parked[job] = _Parked.STOPPED
        self.problems.report(job, problems.held(job))

    def _stop(self, unit: Unit, state: State) -> None:
        job = unit.job
        if job._sis_directory().is_cancelled():
            self._hold(job)
            return
        self._parked[unit] = _Parked.STOPPED
        problem = problems.stopped(unit, state, self._underway[job].exit_statuses.get(unit))
        if self.problems.report(unit, problem) and state is State.ERROR:
            self.settings.on_job_failure(job)
        clearings = self._clearings.get(job, 0)
        may_clear = self.settings.CLEAR_ERROR and clearings < self.settings.MAX_SUBMIT_RETRIES
        if may_clear and state is State.ERROR and self._underway[job].open_units <= self._parked.keys():
            self._clearings[job] = clearings + 1
            self._clear(job)

    def _clear(self, job: Job) -> None:
        if may_release_early(job) and is_built_upon(job._sis_directory(), apart_from=lasting_files(job)):
            self._clearings[job] = self.settings.MAX_SUBMIT_RETRIES
            log.warning(
                "CLEAR_ERROR leaves %s as it is: other jobs were made from files that it would lose. "
                "To set those aside with it: merope retry --fresh %s",
                label(job),
                shlex.quote(label(job)),
            )
        else:
            start_afresh(job._sis_directory(), job.files_to_resume_from())
            self.begin(job)

    def _finish(self, job: Job) -> None:
        tasks = self._underway[job].tasks
        if not job._sis_finished():
            if not tasks:
                self._set_up(job)
            if not all(task.finished() for task in tasks):
                self.begin(job)  # someone has removed a marker since
                return
            if job not in self._repeated and job.outdated_because():
                self._repeat(job, tasks)
                return
            if absent := [path.get_path() for path in self.frontier.absent_outputs(job)]:
                self._lack(job, tasks, absent)
                return
            is_first = job._sis_directory().mark_finished()
            job._sis_is_finished = True
            if is_first:
                self.problems.guard(job, self.settings.on_job_finished, job)
        self._abandon(job)
        self.on_finished(job)

    def _repeat(self, job: Job, tasks: list[Task]) -> None:
        """Its tasks ran as an earlier recipe had it. Nothing has its final results yet, so it can simply go on."""
        self._repeated.add(job)  # once, as another manager may want the opposite
        for task in reversed(tasks):
            for unit in units_of(job, task):
                unit.files.forget_attempts()
        self.begin(job)

    def _lack(self, job: Job, tasks: list[Task], absent: list[str]) -> None:
        if self.patience.lasts(job, absent[0]):
            self._parked[job] = _Parked.EXPECTING
            return
        self.patience.forget(job)
        if not tasks:
            raise SetupError(f"The job has no task to run, so it does not write {absent[0]}.")
        tasks[-1].files(1).mark_lacking(absent)
        self.begin(job)

    def _abandon(self, job: Job) -> None:
        """Its running workers go on, and are adopted if the job is begun again."""
        if underway := self._underway.pop(job, None):
            for unit in underway.open_units:
                self.problems.withdraw(unit)
                self._parked.pop(unit, None)
