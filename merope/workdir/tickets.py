"""The intent to put a task into a cluster's queue, which is written down before the cluster hears of it.

Tickets are numbered like attempts, and whoever creates the next one may submit. While one is open, nobody submits the
task again. Should the queue get a second copy all the same, both are after one attempt, and only one can claim it.
"""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from typing import Any

from merope import files
from merope.engines.queues import Cause
from merope.workdir import records
from merope.workdir.attempts import Attempt, running_as
from merope.workdir.layout import TaskFiles

FORMAT_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class Order:
    """The content of a ticket's file."""

    attempt: int  # the one that its worker is to claim
    engine: str | None  # as named in the request
    name: str  # in the queue
    written: float
    id: str | None = None  # unknown until the cluster has answered
    is_sent: bool = False  # the command that submits it is over, with or without an answer
    is_closed: bool = False
    state: str | None = None  # the cluster's last word on it
    cause: str | None = None


@dataclass(frozen=True)
class Ticket:
    task: TaskFiles
    number: int  # 0 stands for none yet

    @classmethod
    def latest(cls, task: TaskFiles) -> Ticket:
        ticket = cls(task, 0)
        while ticket.next().exists():
            ticket = ticket.next()
        return ticket

    @property
    def path(self) -> str:
        return os.path.join(self.task.job.records, f"ticket.{self.task.name}.{self.task.number}.{self.number}.json")

    def next(self) -> Ticket:
        return Ticket(self.task, self.number + 1)

    def previous(self) -> Ticket:
        return Ticket(self.task, self.number - 1)

    def exists(self) -> bool:
        return os.path.exists(self.path)

    def order(self) -> Order | None:
        return records.read_as(Order, self.path, FORMAT_VERSION) if self.number else None

    def open_order(self) -> Order | None:
        """The order, unless it is closed or its worker has come to an end of its own."""
        if (order := self.order()) is None or order.is_closed:
            return None
        attempt = self.attempt(order)
        record = attempt.record() if attempt else None
        # After an interruption the cluster may start the same worker again.
        return order if record is None or record.ending in (None, "interrupted") else None

    def attempt(self, order: Order) -> Attempt | None:
        """The last one that was claimed since it was written."""
        attempt = Attempt.latest(self.task, at_least=order.attempt - 1)
        return attempt if attempt.number >= order.attempt else None

    def write(self, order: Order) -> bool:
        """False if another manager was quicker."""
        return records.create(self.path, FORMAT_VERSION, vars(order))

    def note(self, **news: Any) -> None:
        if order := self.order():
            records.write(self.path, FORMAT_VERSION, vars(replace(order, **news)))

    def withdraw(self) -> None:
        """For its writer, who knows that nothing was submitted. A full queue may be tried for days."""
        if not self.next().exists():
            files.remove(self.path)

    def close(self, state: str | None = None, cause: Cause | None = None) -> None:
        """`state` is given if the cluster has seen the worker end. Then nobody has to wait for its lease."""
        if (order := self.order()) is None or order.is_closed:
            return
        attempt = self.attempt(order)
        record = attempt.record() if attempt and state else None
        # A node that the cluster has lost may still be running it.
        if attempt and record and record.allocation is not None and not record.ended and cause is not Cause.NODE:
            attempt.end("interrupted", cause=cause)
        self.note(is_closed=True, state=state, cause=cause)


def cause_of_interruption(task: TaskFiles) -> Cause | None:
    """Of the last attempt, if a cluster ran it and the cause is known."""
    attempt, ticket = Attempt.latest(task), Ticket.latest(task)
    if (record := attempt.record()) is None or record.allocation is None:
        return None
    while (order := ticket.order()) and order.attempt > attempt.number:
        ticket = ticket.previous()
    return Cause(order.cause) if order and order.cause else None


def underway_as(task: TaskFiles) -> str | None:
    """What runs the task now, or waits in a cluster's queue to do so."""
    if order := Ticket.latest(task).open_order():
        return f"{order.id or order.name} in the cluster's queue"
    return running_as(task)
