"""Holds runnable work until an engine has room, starts or queues the workers, and notices when they end."""

from __future__ import annotations

import itertools
import os
import queue
import time
from collections import Counter, deque
from collections.abc import Mapping
from dataclasses import dataclass, replace

from merope import files
from merope.engines.base import Backend, Engine, Launch, ProcessEngine
from merope.engines.queues import Cause, QueueEngine
from merope.errors import SetupError
from merope.job import Job
from merope.manager.states import Status, Unit, achievement, requests_after_history
from merope.manager.submitter import Submitter
from merope.manager.tracker import Departure, Place
from merope.requirements import Requirements, in_standard_units
from merope.settings import Settings
from merope.workdir.attempts import Attempt, Record
from merope.workdir.layout import TaskFiles
from merope.workdir.submit_log import append_submission, submissions
from merope.workdir.tickets import Order, Ticket
from merope.worker_call import ATTEMPT_VARIABLE

_MOST_LINES_TRIED = 100  # every job may ask for its own amount of memory


@dataclass(frozen=True, slots=True)
class Request:
    unit: Unit
    backend: Backend
    rqmt: Requirements


@dataclass(frozen=True)
class Worker:
    unit: Unit
    backend: Backend
    attempt: Attempt
    since: float
    adopted: bool
    status: int | None = None  # its exit status, once one of our own has ended
    place: Place | None = None  # in a cluster's queue
    cause: Cause | None = None  # once it has been interrupted there
    trouble: str | None = None  # why this run has let go of it

    @property
    def is_running(self) -> bool:
        return self.place is None or self.place.is_running


class Dispatcher:
    def __init__(self, engine: Engine, settings: Settings, environment: Mapping[str, str]) -> None:
        """`environment` is what workers get in addition to the manager's."""
        self.workers: dict[Unit, Worker] = {}
        self._engine = engine
        self._settings = settings
        self._environment = environment
        # A line for each size of request, so that finding what fits does not take longer as more is waiting.
        self._lines: dict[Backend, dict[tuple[float, ...], deque[Request]]] = {}
        self.queued = 0
        self._exits: queue.SimpleQueue[tuple[Unit, int]] = queue.SimpleQueue()
        self._false_starts: Counter[Unit] = Counter()
        self._submitters: dict[QueueEngine, Submitter] = {}
        self._on_clusters: dict[TaskFiles, tuple[Unit, Requirements]] = {}
        self._refusals: dict[tuple[Job, str], dict[str, str]] = {}  # for a task, the cluster's words on each request

    def request_for(self, unit: Unit) -> Request:
        """Raises if the engine can never meet it."""
        own = unit.task.rqmt()
        asked = {**self._engine.backend_for(own).default_rqmt, **own}
        # A raised request that the engine cannot meet would end a task that can still go on as it was.
        for wish in (*requests_after_history(unit, asked, self._settings), asked):
            limited = in_standard_units(self._settings.check_engine_limits(dict(wish), unit.task))
            backend = self._engine.backend_for(limited)  # the hook may name another engine
            rqmt = backend.fitted(limited)
            refusal = self._refusals.get((unit.job, unit.task.name()), {}).get(repr(rqmt))
            if (objection := refusal or backend.objection(rqmt)) is None:
                return Request(unit, backend, rqmt)
        raise SetupError(f"The task {unit.task.name()} cannot run. {objection}")

    def enqueue(self, unit: Unit) -> None:
        request = self.request_for(unit)
        lines = self._lines.setdefault(request.backend, {})
        lines.setdefault(request.backend.share(request.rqmt), deque()).append(request)
        self.queued += 1

    def next_that_fits(self) -> Request | None:
        for backend, lines in self._lines.items():
            for share, line in itertools.islice(lines.items(), _MOST_LINES_TRIED):
                if backend.has_room_for(line[0].rqmt):
                    if len(line) == 1:
                        del lines[share]
                    self.queued -= 1
                    return line.popleft()
        return None

    def start(self, request: Request, status: Status) -> Worker:
        unit, backend, attempt = request.unit, request.backend, status.attempt.next()
        if worker := self._hand_over(unit):
            return worker
        place = None
        if isinstance(backend, QueueEngine):
            place = self._submitter(backend).add(unit, request.rqmt, attempt.number, status.ticket.next())
            self._on_clusters[unit.files] = (unit, request.rqmt)
        elif isinstance(backend, ProcessEngine):
            self._launch(backend, request, attempt)
        worker = self.workers[unit] = Worker(unit, backend, attempt, time.time(), adopted=False, place=place)
        return worker

    def _launch(self, backend: ProcessEngine, request: Request, attempt: Attempt) -> None:
        unit = request.unit
        noted = {**request.rqmt, **achievement(unit.job)}
        launch = Launch(
            key=unit,
            # As in Sisyphus, a `worker_wrapper` sees the call without what the engine appends.
            command=[*unit.task.get_worker_call(), str(unit.number), "--redirect_output"],
            directory=self._settings.BASE_DIR,
            environment={**self._environment, ATTEMPT_VARIABLE: attempt.path},
            rqmt=request.rqmt,
            log=attempt.task.engine_log,
            on_exit=lambda status: self._exits.put((unit, status)),
        )
        info = backend.start(launch)
        append_submission(attempt.task, noted, attempt=attempt.number, engine_name=backend.name, engine_info=info)

    def follow(self, unit: Unit, ticket: Ticket, order: Order) -> Worker:
        """Follow a worker that another manager has put into a cluster's queue."""
        if worker := self._hand_over(unit):
            return worker
        backend, place = engine_of(ticket, order, self._engine), Place()
        self._submitter(backend).tracker.follow(ticket, place)
        self._on_clusters[unit.files] = (unit, {})
        attempt = Attempt(ticket.task, order.attempt)
        worker = self.workers[unit] = Worker(unit, backend, attempt, order.written, adopted=True, place=place)
        return worker

    def adopt(self, unit: Unit, attempt: Attempt, record: Record) -> Worker:
        """Follow a worker that another manager started."""
        requested = next(reversed(submissions(attempt.task)), unit.task.rqmt())
        backend = self._engine.backend_for(requested)
        if isinstance(backend, ProcessEngine):
            backend.adopt(unit, {**backend.default_rqmt, **requested}, record.gpus)
        worker = self.workers[unit] = Worker(unit, backend, attempt, record.started, adopted=True)
        return worker

    def next_ended(self, timeout: float) -> Worker | None:
        """Wait for one of our own workers to end."""
        try:
            unit, status = self._exits.get(timeout=timeout)
        except queue.Empty:
            return None
        return replace(self._release(unit), status=status)

    def adopted_that_ended(self) -> list[Worker]:
        adopted = [worker for worker in self.workers.values() if worker.adopted and not worker.place]
        return [self._release(worker.unit) for worker in adopted if not worker.attempt.live_record()]

    def concluded_on_clusters(self) -> list[Worker]:
        """Those whose files say so."""
        trackers = [submitter.tracker for submitter in self._submitters.values()]
        return [self._departed(departure) for tracker in trackers for departure in tracker.concluded()]

    def talk_to_clusters(self) -> list[Worker]:
        """Submit what has been started, and ask about the rest if that is due. Gives the workers that are over."""
        return [self._departed(departure) for each in self._submitters.values() for departure in each.talk()]

    def blame_if_silent(self, worker: Worker) -> None:
        """A worker that could not start, or that `os._exit` ended, has failed without leaving a marker."""
        task, status = worker.attempt.task, worker.status
        if status is None or worker.attempt.live_record() or not os.path.isdir(task.job.path):
            return
        claimed = worker.attempt.exists()
        if task.is_finished() or task.job.is_finished() or (claimed and task.has_failed()):
            return
        if status <= 0 or status > 128:  # an interruption, unless the task never gets as far as to begin
            if claimed and task.is_started():
                return
            self._false_starts[worker.unit] += 1
            if self._false_starts[worker.unit] <= self._settings.MAX_SUBMIT_RETRIES:
                return
        if task.has_failed():
            task.begin_next_try()
        output = files.tail(task.engine_log, 20) or files.tail(task.log, 10)
        when = "" if claimed else " before it began the task"
        how = f"was interrupted by {worker.cause}" if worker.cause else f"ended with exit status {status}"
        task.mark_failed(f"The worker {how}{when}.\n{output}")

    def close(self) -> None:
        """The workers go on."""
        for worker in self.workers.values():
            _free(worker)
        self._engine.stop_engine()

    def _hand_over(self, unit: Unit) -> Worker | None:
        """A job that is begun again has new units, while the workers of the old ones may still be on a cluster."""
        if not self._on_clusters or unit.files not in self._on_clusters:
            return None
        old, rqmt = self._on_clusters[unit.files]
        self._on_clusters[unit.files] = (unit, rqmt)
        self.workers[unit] = replace(self.workers.pop(old), unit=unit)
        return self.workers[unit]

    def _submitter(self, engine: QueueEngine) -> Submitter:
        if engine not in self._submitters:
            self._submitters[engine] = Submitter(engine, self._settings, self._environment)
        return self._submitters[engine]

    def _departed(self, departure: Departure) -> Worker:
        unit, rqmt = self._on_clusters.pop(departure.task)
        worker = self._release(unit)
        if departure.refusal:
            self._refusals.setdefault((unit.job, unit.task.name()), {})[repr(rqmt)] = departure.refusal
        attempt = Attempt.latest(departure.task, at_least=worker.attempt.number)  # a requeue takes a further one
        return replace(
            worker, attempt=attempt, status=departure.status, cause=departure.cause, trouble=departure.trouble
        )

    def _release(self, unit: Unit) -> Worker:
        _free(worker := self.workers.pop(unit))
        return worker


def engine_of(ticket: Ticket, order: Order, engine: Engine) -> QueueEngine:
    """The engine in whose queue the ticket's worker is."""
    backend = engine.backend_for({"engine": order.engine} if order.engine else {})
    if not isinstance(backend, QueueEngine):
        raise SetupError(
            f"The task {ticket.task.name} was queued on a cluster as {order.id or order.name}, but the settings no "
            f"longer name that engine. Put it back, or make sure that the task has ended and delete {ticket.path}."
        )
    return backend


def _free(worker: Worker) -> None:
    if isinstance(worker.backend, ProcessEngine):
        worker.backend.release(worker.unit)
