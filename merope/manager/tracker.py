"""Follows the workers in one cluster's queue, and keeps "cannot tell" apart from "gone"."""

from __future__ import annotations

import contextlib
import logging
import signal
import time
from collections.abc import Iterator
from dataclasses import dataclass

from merope import files
from merope.engines.queues import Cause, Listed, NoAnswer, Phase, QueueEngine
from merope.errors import SetupError
from merope.workdir.attempts import Record
from merope.workdir.layout import TaskFiles
from merope.workdir.tickets import Order, Ticket

log = logging.getLogger(__name__)

_SIGHTINGS = 3  # listings in a row, before it is believed that a worker never arrived, or can never start
_MOST_LOOK_UPS = 20  # after each listing
_LOG_LINES = 200


@dataclass(kw_only=True)
class Place:
    """Where a worker stands, for those who watch."""

    text: str = ""
    is_running: bool = False


@dataclass(frozen=True, kw_only=True)
class Departure:
    """A worker is no longer followed. What became of its task, the files tell."""

    task: TaskFiles
    status: int | None = None  # its exit status, if the cluster had to tell that it has ended
    cause: Cause | None = None
    refusal: str | None = None  # why the cluster will never start it
    trouble: str | None = None  # why this run can do no more for it


@dataclass(slots=True)
class _Followed:
    ticket: Ticket
    place: Place
    absences: int = 0
    hopeless: int = 0
    ended_at: float | None = None


class Tracker:
    """A worker's files are quicker than the queue to tell that it has ended by itself. The queue tells all else."""

    def __init__(self, engine: QueueEngine, file_seconds: float) -> None:
        """`file_seconds` is how late the files that a worker has written may appear here."""
        self.outage: str | None = None  # set when it has given up on the cluster
        self._engine = engine
        self._file_seconds = file_seconds
        self._followed: dict[TaskFiles, _Followed] = {}
        self._next_listing = 0.0
        self._silent_since: float | None = None
        self._look_ups_left = 0

    @property
    def gets_no_answer(self) -> bool:
        return self._silent_since is not None and bool(self._followed)

    def follow(self, ticket: Ticket, place: Place) -> None:
        if not self._followed:
            self._silent_since = self.outage = None
        self._followed[ticket.task] = _Followed(ticket, place)

    def concluded(self) -> list[Departure]:
        """Asks only the files."""
        tickets = [followed.ticket for followed in self._followed.values() if not followed.ticket.open_order()]
        for ticket in tickets:
            ticket.close()
        return self._let_go([Departure(task=ticket.task) for ticket in tickets])

    def poll(self) -> list[Departure]:
        """Asks the cluster, if that is due."""
        start = time.monotonic()
        if not self._followed or start < self._next_listing:
            return []
        try:
            listing = self._engine.listing()
            if self._silent_since is not None:
                log.info("%s answers again.", self._engine.title)
            self._silent_since = None
            return self._let_go(list(self._compare(listing)))
        except NoAnswer as error:
            return self._let_go(self._endure(error))
        except SetupError as error:
            return self._let_go([Departure(task=task, trouble=str(error)) for task in self._followed])
        finally:
            # The manager does nothing else meanwhile, so a slow cluster gets at most half of its time.
            now = time.monotonic()
            self._next_listing = now + max(self._engine.poll_seconds, now - start)

    def _let_go(self, departures: list[Departure]) -> list[Departure]:
        for departure in departures:
            del self._followed[departure.task]
        return departures

    def _endure(self, error: NoAnswer) -> list[Departure]:
        title, seconds = self._engine.title, self._engine.outage_seconds
        if self._silent_since is None:
            self._silent_since = time.monotonic()
            log.warning("%s does not answer. Nothing is submitted again until it does. %s", title, error)
        if time.monotonic() < self._silent_since + seconds or any(map(_is_at_work, self._followed.values())):
            return []
        self.outage = (
            f"{title} has not answered for {seconds:g} s: {error}\n"
            "The task may still be in its queue. Once it answers, `merope run` picks up again."
        )
        return [Departure(task=task, trouble=self.outage) for task in self._followed]

    def _compare(self, listing: list[Listed]) -> Iterator[Departure]:
        by_id = {listed.id: listed for listed in listing}
        # Those that are over may be of any earlier attempt.
        by_name = {(listed.name, listed.number): listed for listed in listing if listed.phase is not Phase.OVER}
        self._look_ups_left = _MOST_LOOK_UPS
        for followed in self._followed.values():
            if (order := followed.ticket.open_order()) is None:
                continue
            record = _record(followed.ticket, order)
            id = (record and record.allocation) or order.id  # of two copies, the one that has the claim
            if not id and (found := by_name.get((order.name, followed.ticket.task.number))):
                earlier = followed.ticket.previous().order()
                id = None if earlier and earlier.id == found.id else found.id  # that one is on its way out
            if id and id != order.id:
                followed.ticket.note(id=id, is_sent=True)
            with contextlib.suppress(NoAnswer):
                if departure := self._judge(followed, id, by_id.get(id)) if id else self._miss(followed, order):
                    yield departure

    def _miss(self, followed: _Followed, order: Order) -> Departure | None:
        """No answer came when it was submitted, and the queue does not show it."""
        if order.is_sent or time.time() > order.written + self._engine.command_seconds:
            followed.absences += 1
        if followed.absences < _SIGHTINGS:
            return None
        followed.ticket.close()
        return Departure(task=followed.ticket.task)

    def _judge(self, followed: _Followed, id: str, listed: Listed | None) -> Departure | None:
        listed = listed or self._look_up(id)
        if listed is None:
            return self._end(followed, None)
        followed.hopeless = followed.hopeless + 1 if listed.is_hopeless else 0
        if listed.is_hopeless and (listed.phase is Phase.OVER or followed.hopeless >= _SIGHTINGS):
            self._engine.cancel([id])
            followed.ticket.close(listed.state)
            return refused(followed.ticket.task, self._engine, f"It can never start, for the reason {listed.reason}.")
        if listed.phase is Phase.OVER:
            return self._end(followed, listed)
        followed.place.text = _describe(self._engine, listed)
        followed.place.is_running = listed.phase is Phase.RUNNING
        return None

    def _look_up(self, id: str) -> Listed | None:
        """A listing may be incomplete, so it is no proof that a worker is gone."""
        if not self._look_ups_left:
            raise NoAnswer
        left, self._look_ups_left = self._look_ups_left, 0  # if this one fails, the others wait too
        listed = self._engine.look_up(id)
        self._look_ups_left = left - 1
        return listed

    def _end(self, followed: _Followed, listed: Listed | None) -> Departure | None:
        ticket = followed.ticket
        if (order := ticket.open_order()) is None:
            return None
        record = _record(ticket, order)
        cause = self._engine.cause_of_end(listed, files.tail(ticket.task.engine_log, _LOG_LINES))
        if cause is None and record and record.cause:
            cause = Cause(record.cause)
        if cause is None and (listed is None or 0 <= listed.status <= 128):
            # It may have ended by itself, and the files that say how are late.
            followed.ended_at = followed.ended_at or time.monotonic()
            if time.monotonic() < followed.ended_at + self._file_seconds:
                return None
        if listed is None:
            cause = cause or Cause.FORGOTTEN
        ticket.close(listed.state if listed else None, cause)
        return Departure(
            task=ticket.task, status=listed.status if listed and not cause else -signal.SIGTERM, cause=cause
        )


def refused(task: TaskFiles, engine: QueueEngine, words: str) -> Departure:
    advice = "Change the task's rqmt, or limit it with check_engine_limits in settings.py."
    return Departure(task=task, refusal=f"{engine.title} says: {words}\n{advice}")


def _describe(engine: QueueEngine, listed: Listed) -> str:
    text, state = f"{engine.title} {listed.id}", listed.state.lower()
    if listed.phase is Phase.PENDING:
        return f"{text}, {state}: {listed.reason}" if listed.reason else f"{text}, {state}"
    return f"{text} on {listed.nodes}" + ("" if state in ("running", "completing") else f", {state}")


def _record(ticket: Ticket, order: Order) -> Record | None:
    attempt = ticket.attempt(order)
    return attempt.record() if attempt else None


def _is_at_work(followed: _Followed) -> bool:
    order = followed.ticket.open_order()
    attempt = followed.ticket.attempt(order) if order else None
    return bool(attempt and attempt.live_record())
