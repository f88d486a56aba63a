"""Holds runnable work until an engine has room, starts the workers, and notices when they end."""

from __future__ import annotations

import itertools
import os
import queue
import time
from collections import Counter, deque
from collections.abc import Mapping
from dataclasses import dataclass, replace

from merope import files
from merope.engines.base import Backend, Engine, Launch
from merope.errors import SetupError
from merope.manager.states import Unit, requests_after_history
from merope.requirements import Requirements, in_standard_units
from merope.settings import Settings
from merope.workdir.attempts import Attempt, Record
from merope.workdir.submit_log import append_submission, submissions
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

    def request_for(self, unit: Unit) -> Request:
        """Raises if the engine can never meet it."""
        own = unit.task.rqmt()
        asked = {**self._engine.backend_for(own).default_rqmt, **own}
        # A raised request that the engine cannot meet would end a task that can still go on as it was.
        for wish in (*requests_after_history(unit, asked, self._settings), asked):
            limited = in_standard_units(self._settings.check_engine_limits(dict(wish), unit.task))
            backend = self._engine.backend_for(limited)  # the hook may name another engine
            if (objection := backend.objection(rqmt := backend.fitted(limited))) is None:
                return Request(unit, backend, rqmt)
        raise SetupError(f"The task {unit.name} cannot run. {objection}")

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

    def start(self, request: Request, attempt: Attempt) -> Worker:
        unit, backend = request.unit, request.backend
        fraction = unit.job.completed_fraction()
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
        worker = self.workers[unit] = Worker(unit, backend, attempt, time.time(), adopted=False)
        append_submission(
            attempt.task,
            request.rqmt,
            attempt=attempt.number,
            engine_name=backend.name,
            engine_info=info,
            completed_fraction=fraction,
        )
        return worker

    def adopt(self, unit: Unit, attempt: Attempt, record: Record) -> Worker:
        """Follow a worker that another manager started."""
        requested = next(reversed(submissions(attempt.task)), unit.task.rqmt())
        backend = self._engine.backend_for(requested)
        rqmt = {**backend.default_rqmt, **requested}
        backend.adopt(unit, rqmt, record.gpus)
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
        ended = [unit for unit, worker in self.workers.items() if worker.adopted and not worker.attempt.live_record()]
        return [self._release(unit) for unit in ended]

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
        task.mark_failed(f"The worker ended with exit status {status}{when}.\n{output}")

    def close(self) -> None:
        """The workers go on."""
        for unit, worker in self.workers.items():
            worker.backend.release(unit)
        self._engine.stop_engine()

    def _release(self, unit: Unit) -> Worker:
        worker = self.workers.pop(unit)
        worker.backend.release(unit)
        return worker
