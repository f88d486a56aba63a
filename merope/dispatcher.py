"""Holds runnable work until an engine has room, starts the workers, and notices when they end."""

from __future__ import annotations

import contextlib
import os
import queue
import shlex
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from merope import files
from merope.attempts import ATTEMPT_VARIABLE, Attempt, Record
from merope.engines.base import Backend, Launch
from merope.errors import SetupError
from merope.requirements import Requirements, in_standard_units
from merope.states import Unit, requests_after_history
from merope.submit_log import append_submission, submissions
from merope.workspace import Workspace


@dataclass(frozen=True)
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


class Dispatcher:
    def __init__(self, workspace: Workspace) -> None:
        self.workers: dict[Unit, Worker] = {}
        self._engine = workspace.engine
        self._settings = workspace.settings
        # A line for each kind of request, so that finding what fits does not take longer as more is waiting.
        self._lines: dict[tuple[Backend, str], deque[Request]] = {}
        self._exits: queue.SimpleQueue[tuple[Unit, int]] = queue.SimpleQueue()

    @property
    def queued(self) -> int:
        return sum(map(len, self._lines.values()))

    def enqueue(self, unit: Unit) -> None:
        backend = self._engine.backend_for(unit.task.rqmt())
        asked = {**backend.default_rqmt, **unit.task.rqmt()}
        # A raised request that the engine cannot meet would end a task that can still go on as it was.
        for wish in (*requests_after_history(unit, asked, self._settings), asked):
            rqmt = in_standard_units(self._settings.check_engine_limits(dict(wish), unit.task))
            if (objection := backend.objection(rqmt)) is None:
                self._lines.setdefault((backend, repr(rqmt)), deque()).append(Request(unit, backend, rqmt))
                return
        raise SetupError(f"The task {unit.name} cannot run. {objection}")

    def next_that_fits(self) -> Request | None:
        for key, line in self._lines.items():
            if line[0].backend.has_room_for(line[0].rqmt):
                request = line.popleft()
                if not line:
                    del self._lines[key]
                return request
        return None

    def start(self, request: Request, attempt: Attempt) -> None:
        unit, backend = request.unit, request.backend
        fraction = unit.job.completed_fraction()
        launch = Launch(
            key=unit,
            command=self._command(unit),
            directory=self._settings.BASE_DIR,
            environment={ATTEMPT_VARIABLE: attempt.path},
            rqmt=request.rqmt,
            log=unit.files.engine_log,
            on_exit=lambda status: self._exits.put((unit, status)),
        )
        info = backend.start(launch)
        self.workers[unit] = Worker(unit, backend, attempt, time.time(), adopted=False)
        append_submission(
            unit.files, request.rqmt, engine_name=backend.name, engine_info=info, completed_fraction=fraction
        )

    def adopt(self, unit: Unit, attempt: Attempt, record: Record) -> None:
        """Follow a worker that another manager started."""
        backend = self._engine.backend_for(unit.task.rqmt())
        rqmt = next(reversed(submissions(unit.files)), {**backend.default_rqmt, **unit.task.rqmt()})
        backend.adopt(unit, rqmt, record.gpus)
        self.workers[unit] = Worker(unit, backend, attempt, record.started, adopted=True)

    def ended(self, timeout: float) -> Iterator[Unit]:
        """The units whose workers have ended, after waiting up to `timeout` seconds for one of our own."""
        with contextlib.suppress(queue.Empty):
            unit, status = self._exits.get(timeout=timeout)
            _blame_silent_failure(self.workers[unit], status)
            yield self._release(unit)
        for worker in [worker for worker in self.workers.values() if worker.adopted]:
            if worker.attempt.live_record() is None:
                yield self._release(worker.unit)

    def _release(self, unit: Unit) -> Unit:
        self.workers.pop(unit).backend.release(unit)
        return unit

    def _command(self, unit: Unit) -> list[str]:
        program = self._settings.SIS_COMMAND
        call = [*(shlex.split(program) if isinstance(program, str) else program), "worker", unit.job._sis_path()]
        # As in Sisyphus, the wrapper sees the call without what the engine appends.
        wrapped = self._settings.worker_wrapper(unit.job, unit.task.name(), [*call, unit.task.name()])
        return [*map(os.fspath, wrapped), str(unit.number), "--redirect_output"]


def _blame_silent_failure(worker: Worker, status: int) -> None:
    """A worker that could not start, or that `os._exit` ended, has failed without leaving a marker."""
    task = worker.unit.files
    claimed = worker.attempt.exists()
    by_signal = status < 0 or status > 128
    if status == 0 or by_signal or task.is_finished() or worker.attempt.live_record():
        return
    if not (claimed and task.has_failed()):
        if task.has_failed():
            task.begin_next_try()
        output = files.tail(task.engine_log, 20) or files.tail(task.log, 10)
        task.mark_failed(f"The worker ended with exit status {status}.\n{output}")
