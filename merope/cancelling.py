"""Ends a job's workers, on whatever engine, and keeps every manager from starting more."""

from __future__ import annotations

import contextlib
import os
import signal
import time
from collections.abc import Iterator

from merope.engines.base import Engine
from merope.engines.queues import Cause, NoAnswer, Phase, QueueEngine
from merope.errors import SetupError
from merope.manager.dispatcher import engine_of
from merope.workdir.attempts import Attempt, running_as
from merope.workdir.layout import JobDirectory, TaskFiles
from merope.workdir.leftovers import end_leftovers
from merope.workdir.tickets import Order, Ticket

_GRACE_SECONDS = 60  # for a training to save
_QUEUE_SECONDS = 300


def cancel(job: JobDirectory, engine: Engine) -> Iterator[str]:
    """Yields each worker as it is told to end, and returns once all have."""
    if job.is_finished():
        raise SetupError(f"{job.name} is finished, so there is nothing to cancel.")
    job.mark_cancelled()  # first: a worker that is only just starting looks at it
    queued: dict[QueueEngine, dict[Ticket, Order]] = {}
    here = []
    for task in job.started_tasks():
        if order := (ticket := Ticket.latest(task)).open_order():
            queued.setdefault(engine_of(ticket, order, engine), {})[ticket] = order
            yield f"{order.id or order.name} in the cluster's queue"
        elif worker := running_as(task):
            here.append(task)
            _terminate(task)
            yield worker
    for queue, orders in queued.items():
        _remove_from(queue, orders)
    _await_end(here)


def _terminate(task: TaskFiles) -> None:
    if (record := Attempt.latest(task).live_record()) and record.is_on_this_host:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(record.pid, signal.SIGTERM)


def _await_end(tasks: list[TaskFiles]) -> None:
    deadline = time.monotonic() + _GRACE_SECONDS
    for attempt in map(Attempt.latest, tasks):
        if (record := attempt.record()) and record.is_on_this_host:
            while attempt.live_record() and time.monotonic() < deadline:
                time.sleep(0.05)
            if attempt.live_record():
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.kill(record.pid, signal.SIGKILL)
                time.sleep(0.5)
            end_leftovers(attempt)
    if workers := list(filter(None, map(running_as, tasks))):
        raise SetupError(
            f"The job starts no more tasks, but {', '.join(workers)} cannot be ended from here. "
            "Cancel it on that host, as the user who started it; end a worker of Sisyphus with kill."
        )


def _remove_from(queue: QueueEngine, orders: dict[Ticket, Order]) -> None:
    """By name, which also finds a worker whose submission got no answer."""
    names = {order.name for order in orders.values()}
    deadline, told, complaint = time.monotonic() + _QUEUE_SECONDS, set[str](), "its workers do not end"
    unseen = {order.id for order in orders.values() if order.id}
    while time.monotonic() < deadline:
        try:
            listed = {each.id: each for each in queue.listing() if each.name in names}
            listed |= {id: each for id in unseen - listed.keys() if (each := queue.look_up(id))}
            unseen = {id for id, each in listed.items() if each.phase is not Phase.OVER}
            if not unseen:
                for ticket in orders:
                    ticket.close("CANCELLED", Cause.CANCELLATION)
                return
            if unseen - told:
                queue.cancel(unseen - told)
                told |= unseen
        except NoAnswer as error:
            complaint = str(error)
        time.sleep(min(queue.poll_seconds, 2))
    raise SetupError(f"The job starts no more tasks, but {queue.title} may still have some: {complaint}. Try again.")
