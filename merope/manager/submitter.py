"""Puts workers into one cluster's queue, as few arrays as can be, and each only under a ticket."""

from __future__ import annotations

import logging
import os
import time
from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass

from merope.engines.queues import Batch, NoAnswer, QueueEngine, QueueFull, Refusal
from merope.errors import SetupError
from merope.manager.states import Unit, achievement
from merope.manager.tracker import Departure, Place, Tracker, refused
from merope.requirements import Requirements
from merope.settings import Settings
from merope.workdir.layout import TaskFiles
from merope.workdir.submit_log import append_submission
from merope.workdir.tickets import Order, Ticket

log = logging.getLogger(__name__)

_MOST_SILENCES = 10  # submissions of one task in a row that get no answer and leave nothing in the queue
_POLLS_WHILE_FULL = 6


@dataclass(frozen=True, kw_only=True)
class _Waiting:
    unit: Unit
    rqmt: Requirements
    attempt: int
    ticket: Ticket
    place: Place
    command: list[str]
    achieved: Mapping[str, object]


class Submitter:
    def __init__(self, engine: QueueEngine, settings: Settings, environment: Mapping[str, str]) -> None:
        self.tracker = Tracker(engine, settings.WAIT_PERIOD_JOB_FS_SYNC)
        self._engine = engine
        self._settings = settings
        self._environment = environment
        self._arrays: dict[Hashable, list[_Waiting]] = {}
        self._names: dict[Hashable, str] = {}
        self._silences: Counter[tuple[TaskFiles, int]] = Counter()
        self._unanswered = 0  # submissions in a row
        self._last_complaint = ""
        self._paused_until = 0.0

    def add(self, unit: Unit, rqmt: Requirements, attempt: int, ticket: Ticket) -> Place:
        """All that calls the recipe or the settings happens here, where an error is that of one job."""
        key = (unit.task, attempt, repr(rqmt))
        waiting = _Waiting(
            unit=unit,
            rqmt=rqmt,
            attempt=attempt,
            ticket=ticket,
            place=Place(),
            command=unit.task.get_worker_call(),
            achieved=achievement(unit.job),
        )
        self._names[key] = self._engine.name_for(unit.task.task_name(), os.path.realpath(ticket.task.job.work_dir))
        self._arrays.setdefault(key, []).append(waiting)
        return waiting.place

    def talk(self) -> list[Departure]:
        departures = [*self._flush(), *self.tracker.poll()]
        if self._unanswered and (trouble := self.tracker.outage):
            departures += self._give_up(trouble)
        return departures

    def _flush(self) -> list[Departure]:
        """Submit what has been added, for as long as the cluster takes it."""
        departures: list[Departure] = []
        most = None
        while self._arrays and self._may_submit():
            key, array = next(iter(self._arrays.items()))
            part = array[:most]
            try:
                departures += self._submit(self._names[key], part)
            except QueueFull as error:
                most = len(part) // 2  # an array counts with all its parts
                if not most:
                    self._wait_for_room(error)
                continue
            del array[: len(part)]
            if not array:
                del self._arrays[key], self._names[key]
        return departures

    def _give_up(self, trouble: str) -> list[Departure]:
        arrays, self._arrays = self._arrays, {}
        return [Departure(task=each.ticket.task, trouble=trouble) for array in arrays.values() for each in array]

    def _may_submit(self) -> bool:
        return time.monotonic() >= self._paused_until and not (self._unanswered and self.tracker.gets_no_answer)

    def _wait_for_room(self, error: QueueFull) -> None:
        log.info("%s", error)
        self._paused_until = time.monotonic() + _POLLS_WHILE_FULL * self._engine.poll_seconds
        for array in self._arrays.values():
            for waiting in array:
                waiting.place.text = f"{self._engine.title} takes no more of your jobs for now"

    def _submit(self, name: str, array: list[_Waiting]) -> list[Departure]:
        first, job = array[0], array[0].ticket.task.job
        if job.is_held() or not os.path.exists(job / "job.save"):  # since it was added
            return [Departure(task=each.ticket.task) for each in array]
        order = Order(attempt=first.attempt, engine=first.rqmt.get("engine"), name=name, written=time.time())
        ours: list[_Waiting] = []
        try:
            ours += (each for each in array if each.ticket.write(order))
            ids = self._send(name, ours) if ours else {}
        except (QueueFull, Refusal, SetupError, OSError) as error:
            for each in ours:
                each.ticket.withdraw()
            if isinstance(error, QueueFull):
                raise
            if isinstance(error, Refusal):
                return [refused(each.ticket.task, self._engine, str(error)) for each in array]
            return [Departure(task=each.ticket.task, trouble=str(error)) for each in array]
        for each in ours:
            self._record(each, ids.get(each.unit.number))
        for each in array:  # those that another manager has submitted too
            self.tracker.follow(each.ticket, each.place)
        return []

    def _send(self, name: str, array: list[_Waiting]) -> dict[int, str]:
        """The ids, if an answer came."""
        first, title = array[0], self._engine.title
        tries = (first.ticket.task, first.attempt)
        if self._silences[tries] >= _MOST_SILENCES:
            last = f" The last time: {self._last_complaint}"
            raise SetupError(f"{title} did not take the task {first.unit.task.name()} in {_MOST_SILENCES} tries.{last}")
        for each in array:
            open(each.ticket.task.engine_log, "wb").close()  # it is to tell of this submission alone
        batch = Batch(
            name=name,
            numbers=[each.unit.number for each in array],
            command=first.command,
            flags=["--redirect_output", f"--queued_for={first.attempt}"],
            directory=self._settings.BASE_DIR,
            environment=self._environment,
            rqmt=first.rqmt,
            log=first.ticket.task.engine_log_around_number,
            may_rerun=first.unit.task.resumeable(),
        )
        try:
            ids = self._engine.submit(batch)
        except NoAnswer as error:
            log.warning("No answer on submitting %s, so it is looked for in the queue. %s", name, error)
            self._silences[tries] += 1
            self._unanswered += 1
            self._last_complaint = str(error)
            if self._unanswered > 1:
                self._paused_until = time.monotonic() + self._engine.poll_seconds
            return {}
        self._unanswered = 0
        return ids

    def _record(self, waiting: _Waiting, id: str | None) -> None:
        waiting.ticket.note(is_sent=True, **({"id": id} if id else {}))
        waiting.place.text = f"{self._engine.title} {id}" if id else ""
        # Sisyphus reads this too, and expects task ids with their array's id.
        info = [([waiting.unit.number], id.partition("_")[0])] if id else []
        append_submission(
            waiting.ticket.task,
            {**waiting.rqmt, **waiting.achieved},
            attempt=waiting.attempt,
            engine_name=self._engine.name,
            engine_info=info,
        )
