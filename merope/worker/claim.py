"""How a worker gets the right to run its task: from a manager here, through a cluster's queue, or by hand."""

from __future__ import annotations

import logging
import os
import time

from merope.engines.queues import Cause
from merope.engines.slurm.allocation import Allocation
from merope.errors import SetupError
from merope.workdir.attempts import Attempt, Record
from merope.workdir.layout import TaskFiles
from merope.workdir.tickets import underway_as
from merope.worker.team import JOINING_SECONDS

log = logging.getLogger(__name__)

_SILENCE_SECONDS = 25  # more than two heartbeats


def claim_here(task: TaskFiles) -> Attempt | None:
    if attempt := Attempt.assigned(task):
        return attempt if _is_wanted(task) and _take(attempt) else None
    attempt = Attempt.latest(task).next()
    if worker := underway_as(task):
        raise SetupError(f"This task is running already, as {worker}.")
    return attempt if _is_unfinished(task) and _take(attempt) else None


def claim_in(allocation: Allocation, attempt: Attempt) -> Attempt | None:
    """`attempt` is the one that it was queued for. Each time that the cluster starts it again takes one more."""
    first = attempt
    while (record := attempt.record()) and record.allocation == allocation.id and record.restarts < allocation.restarts:
        attempt = attempt.next()
    if allocation.node:
        taken = _join(allocation, attempt)
    else:
        taken = attempt if _is_wanted(attempt.task) and _take(attempt, allocation) else None
    if taken and attempt != first:
        _outlast(attempt.previous(), is_closing=allocation.node == 0)
    return taken


def _outlast(requeued: Attempt, *, is_closing: bool) -> None:
    """On a node that the cluster has lost, its worker may still run. It gives way at its next heartbeat."""
    while requeued.live_record() and time.time() - os.path.getmtime(requeued.path) < _SILENCE_SECONDS:
        time.sleep(0.5)
    if is_closing and (record := requeued.record()) and record.ending in (None, "interrupted"):
        requeued.renew(ended=record.ended or time.time(), ending="interrupted", cause=Cause.REQUEUE)


def _join(allocation: Allocation, attempt: Attempt) -> Attempt | None:
    """Node 0 claims for all."""
    deadline = time.monotonic() + JOINING_SECONDS
    while (record := attempt.record()) is None:
        if not _is_wanted(attempt.task):
            return None
        if time.monotonic() > deadline:
            raise SetupError(
                f"{attempt.path} does not appear on this node. All nodes have to share the work directory."
            )
        time.sleep(0.1)
    share = attempt.on_node(allocation.node)
    return share if _is_of(allocation, record) and _take(share, allocation) else None


def _is_of(allocation: Allocation, record: Record) -> bool:
    return (record.allocation, record.restarts) == (allocation.id, allocation.restarts)


def _take(attempt: Attempt, allocation: Allocation | None = None) -> bool:
    place = {"allocation": allocation.id, "restarts": allocation.restarts} if allocation else {}
    if not (is_taken := attempt.claim(**place)):
        log.info("Another worker has taken this task.")
    return is_taken


def _is_wanted(task: TaskFiles) -> bool:
    if is_cancelled := task.job.is_cancelled():
        log.info("This job was cancelled.")
    return not is_cancelled and _is_unfinished(task)


def _is_unfinished(task: TaskFiles) -> bool:
    if is_finished := task.is_finished() or task.job.is_finished():
        log.info("This task is finished already.")
    return not is_finished
