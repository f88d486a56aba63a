"""What a job that is running or queued is doing, and how long that may take."""

from __future__ import annotations

import time
from dataclasses import dataclass

from merope.insight.curves import curves_of
from merope.job import Job, label, own_progress
from merope.manager.overview import present_task
from merope.manager.states import State, Status, Unit
from merope.settings import Settings
from merope.workdir.submit_log import submissions


@dataclass(frozen=True, kw_only=True)
class Activity:
    name: str
    id: str
    task: str
    place: str  # the host, or the id in a cluster's queue
    seconds: float | None  # for which the worker has run
    seconds_left: float | None
    fraction: float | None
    epoch: int | None
    scores: dict[str, float]  # the latest of each
    info: str


def activity_of(job: Job, settings: Settings) -> Activity:
    units = present_task(job, settings)
    running = [pair for pair in units if pair[1].state is State.RUNNING]
    info, fraction = own_progress(job)
    curves = curves_of(job)
    scores = {key: curve[max(curve)] for key, curve in curves.items()}
    if scores and not any(key in info for key in scores):
        key, score = next(iter(scores.items()))
        info = f"{info or f'epoch {max(curves[key])}'}, {key} {score:.3g}"

    task, place, seconds, left = "", "", None, None
    if units:  # or it has just finished
        unit, status = (running or [pair for pair in units if pair[1].order] or units)[0]
        done = sum(each.state is State.FINISHED for _, each in units)
        task = unit.task.name() + (f" ({done} of {len(units)} done)" if len(units) > 1 else "")
        place = _place(status)
        if running:
            seconds = _seconds(unit, status)
            left = _seconds_left(unit, seconds, fraction)
    return Activity(
        name=label(job),
        id=job.job_id(),
        task=task,
        place=place,
        seconds=seconds,
        seconds_left=left,
        fraction=fraction,
        epoch=max(map(max, curves.values()), default=None),
        scores=scores,
        info=info,
    )


def _place(status: Status) -> str:
    queued_as = status.order.id if status.order else None
    host = status.worker.host if status.worker else (status.stranger or "").rpartition(" ")[2]
    return " on ".join(filter(None, (queued_as, host)))


def _seconds(unit: Unit, status: Status) -> float:
    return time.time() - status.worker.started if status.worker else unit.files.usage().get("used_time", 0) * 3600.0


def _seconds_left(unit: Unit, seconds: float, fraction: float | None) -> float | None:
    """At the pace of this attempt, since a resumed one does not begin at nought."""
    history = submissions(unit.files)
    at_start: float = (history[-1].get("completed_fraction") if history else None) or 0
    if fraction is None or fraction <= at_start:
        return None
    return seconds * max(0, 1 - fraction) / (fraction - at_start)
