"""Runs the graph to its end. It sleeps until a worker ends, and then looks only at what that can have changed."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from merope.engines.base import Engine
from merope.job import Job, label
from merope.manager import problems
from merope.manager.cleaner import Cleaner
from merope.manager.dispatcher import Dispatcher, Worker
from merope.manager.frontier import Frontier, Waiter
from merope.manager.links import Links
from merope.manager.observer import Observer, Outcome, Progress
from merope.manager.patience import Patience
from merope.manager.problems import Problems
from merope.manager.publisher import Publisher
from merope.manager.reach import Reach
from merope.manager.recorder import Recorder
from merope.manager.rhythm import Rhythm
from merope.manager.staleness import Staleness
from merope.manager.steps import Steps
from merope.paths import AbstractPath
from merope.targets import Target
from merope.workdir.sharing import offer_to_team
from merope.workspace import Workspace

log = logging.getLogger(__name__)

_REDRAW_SECONDS = 0.5


@dataclass(frozen=True, kw_only=True)
class Options:
    only: Target | None = None  # in place of all that the configs ask for; then nothing is linked or cleaned up
    engine: Engine | None = None  # in place of that of the settings
    environment: Mapping[str, str] = field(default_factory=dict)  # for the workers, beside the manager's
    confirm: Callable[[Job], bool] = lambda job: True  # asked before a job is started


class Manager:
    def __init__(self, workspace: Workspace, observer: Observer, options: Options | None = None) -> None:
        options, settings = options or Options(), workspace.settings
        self._workspace = workspace
        self._settings = settings
        self._observer = observer
        self._is_whole = options.only is None
        self._targets = workspace.targets if options.only is None else [options.only]
        self._targets_taken = 0
        self._jobs_done = 0
        self._suppliers: dict[Job, None] = {}  # the jobs whose outputs the targets need
        self._stranded: set[AbstractPath] = set()  # missing files that no job will write
        self._expects_files = False  # some of which may only be late
        self._rhythm = Rhythm()
        self._reach = Reach(workspace.configs)
        self._links = Links(settings)
        self._publisher = Publisher(self._links)
        self._problems = Problems(observer)
        self._patience = Patience(settings, observer)
        self._recorder = Recorder(settings, self._reach)
        self._cleaner = Cleaner(settings, self._reach, enabled=self._is_whole and settings.JOB_AUTO_CLEANUP)
        self._staleness = Staleness(self._problems, workspace.configs)
        self._frontier = Frontier(
            files_must_exist=settings.TASK_INPUTS_MUST_BE_AVAILABLE, is_withheld=self._staleness.withholds
        )
        self._dispatcher = Dispatcher(
            options.engine or workspace.engine, settings, {**workspace.changed_settings(), **options.environment}
        )
        self._steps = Steps(
            settings=settings,
            frontier=self._frontier,
            dispatcher=self._dispatcher,
            problems=self._problems,
            patience=self._patience,
            recorder=self._recorder,
            observer=observer,
            confirm=options.confirm,
            on_finished=self._finished,
        )

    def run(self) -> Outcome:
        """Run all that can run. One job's failure stops only what depends on it."""
        with contextlib.closing(self._dispatcher):
            while self._make_progress():
                self._observer.update(self.progress())
                if worker := self._dispatcher.next_ended(min(self._rhythm.time_to_next_poll(), _REDRAW_SECONDS)):
                    self._ended(worker)
        if self._frontier.jobs:  # a run with nothing to do is over too soon for this to happen
            self._look_for_vanished()
        for report in self._publisher.expected_reports():
            self._problems.guard(report, self._publisher.conclude, report)
        if self._publisher.pending and not self._problems.standing:
            self._problems.report(None, problems.CIRCLE)
        self._recorder.record_configs(is_complete=self._is_whole and not self._problems.standing)
        self._cleaner.close()
        return Outcome(
            jobs_done=self._jobs_done,
            jobs_left=len(self._frontier.jobs) - self._jobs_done,
            outputs=self._publisher.outputs,
            reports=self._publisher.reports,
            problems=list(self._problems.standing.values()),
        )

    def progress(self) -> Progress:
        return Progress(
            workers=list(self._dispatcher.workers.values()),
            queued=self._dispatcher.queued,
            jobs_done=self._jobs_done,
            jobs_to_do=len(self._frontier.jobs),
        )

    def _make_progress(self) -> bool:
        """Do all that can be done now, and say whether there is anything to wait for."""
        self._start_what_is_ready()
        while not self._dispatcher.workers or self._rhythm.time_to_next_poll() == 0:
            self._poll()
            if not self._start_what_is_ready():
                break
        is_waiting = self._dispatcher.workers or self._steps.expects_a_change or self._expects_files
        if is_waiting:
            self._patience.forget("configs")
            self._recorder.record_new_jobs()
            for report in self._publisher.due_reports():
                self._problems.guard(report, self._publisher.draft, report)
        return bool(is_waiting) or self._configs_go_on()

    def _start_what_is_ready(self) -> bool:
        """Say whether anything was, or a target is new."""
        guard, any_was = self._problems.guard, self._targets_taken < len(self._targets)
        while True:
            self._take_news_from_recipe()
            if (waiter := self._frontier.next_ready()) is not None:
                guard(waiter, self._begin if isinstance(waiter, Job) else self._publisher.deliver, waiter)
            elif request := self._dispatcher.next_that_fits():
                guard(request.unit.job, self._steps.admit, request)
            elif ended := self._dispatcher.talk_to_clusters():  # last, so that an array's parts are all known
                for worker in ended:
                    self._ended(worker)
            else:
                return any_was
            any_was = True

    def _poll(self) -> None:
        """Look at what sends no event. That is never more than what is active or stuck, however large the graph."""
        if self._is_whole and (configs := self._workspace.async_configs):
            configs.run_until_idle()
            for name, error in configs.take_failures():
                self._problems.report(name, problems.raised(f"config {name}", error))
        for worker in self._dispatcher.adopted_that_ended():
            self._ended(worker)
        with self._rhythm.polling():
            concluded = self._dispatcher.concluded_on_clusters()
            for job in self._steps.take_active_jobs():
                self._frontier.recheck(job)
            self._steps.poll()
            self._look_for_stranded()
            self._cleaner.poll()
        for worker in concluded:
            self._ended(worker)

    def _look_for_stranded(self) -> None:
        missing = self._frontier.recheck_stranded()
        for path in self._stranded - missing.keys():
            self._problems.withdraw(path)
        lost = [path for path in missing if not self._patience.lasts(path, path.get_path())]
        self._stranded, self._expects_files = set(missing), len(lost) < len(missing)
        for path in lost:
            self._problems.report(path, problems.never_arrives(path, missing[path], self._frontier.errors.get(path)))

    def _look_for_vanished(self) -> None:
        """A run takes a finished job to stay so, but `merope retry --fresh` may have set it aside as stale since."""
        for job in self._suppliers:
            if job._sis_is_finished and not job._sis_directory().is_finished():
                self._problems.report((job, "vanished"), problems.set_aside_meanwhile(job))

    def _configs_go_on(self) -> bool:
        """An async config may sleep or wait for something of its own. After a failure, that may never end."""
        configs = self._workspace.async_configs
        if not (self._is_whole and configs and configs.is_busy()):
            return False
        return not self._problems.standing or self._patience.lasts("configs", configs.unfinished[0])

    def _take_news_from_recipe(self) -> None:
        """Async configs, callbacks and `update()` add targets and aliases while the graph runs."""
        while self._targets_taken < len(self._targets):
            target = self._targets[self._targets_taken]
            self._targets_taken += 1
            self._problems.guard(target, self._expect, target)
        if self._is_whole and self._workspace.renamed:
            renamed, self._workspace.renamed = self._workspace.renamed, []
            for job in renamed:
                if job.job_id() in self._reach.jobs:
                    self._problems.guard(job, self._links.add_aliases, job)

    def _expect(self, target: Target) -> None:
        self._publisher.expect(target)
        self._wait(target, needs := target.needs())
        self._suppliers.update((path.creator, None) for path in needs if path.creator)
        if any(map(self._staleness.withholds, needs)):
            self._publisher.withhold(target)

    def _wait(self, waiter: Waiter, paths: Iterable[AbstractPath]) -> None:
        for job in self._reach.extend(waiter, paths):
            if job._sis_aliases and self._is_whole:
                self._problems.guard(job, self._links.add_aliases, job)
            if job._sis_update_possible() and job._sis_finished():
                _update_finished(job)
            self._staleness.examine(job)
        self._frontier.wait(waiter, paths)

    def _begin(self, job: Job) -> None:
        if self._frontier.has_new_inputs(job) or (job._sis_update_possible() and job._sis_update_inputs()):
            self._wait(job, job._sis_inputs)
        else:
            self._steps.begin(job)

    def _ended(self, worker: Worker) -> None:
        self._rhythm.quicken()
        self._problems.guard(worker.unit.job, self._steps.ended, worker)

    def _finished(self, job: Job) -> None:
        job._sis_task_cache = None
        self._jobs_done += 1
        self._problems.withdraw(job)
        self._observer.finished(job)
        self._staleness.examine(job)
        self._frontier.recheck(job)
        self._cleaner.finished(job)
        if self._settings.TEAM_SHARE_DIR:
            offer_to_team(job, self._settings.absolute(self._settings.TEAM_SHARE_DIR))


def _update_finished(job: Job) -> None:
    """Its `update()` may make jobs and register outputs. Its own results stand whatever that does."""
    try:
        job._sis_runnable()
    except Exception as error:
        log.warning("update() of the finished job %s failed, so what it would add is left out: %r", label(job), error)
