"""What a run would start, for what reason, and what it would ask the engine for."""

from __future__ import annotations

import math
from dataclasses import dataclass

from merope.dependencies import creators
from merope.insight.changes import Change
from merope.insight.explanation import compare, has_lost_its_directory
from merope.insight.history import History
from merope.insight.lineage import Lineage
from merope.insight.plan import Entry, Plan, Standing
from merope.job import Job, label
from merope.manager.observer import Problem
from merope.requirements import in_standard_units
from merope.workdir.lookup import class_of
from merope.workspace import Workspace


@dataclass(frozen=True, kw_only=True)
class Start:
    name: str
    id: str
    reason: str
    changes: list[Change]  # in its own arguments, against the nearest earlier job
    cpu_hours: float | None  # None if its tasks depend on inputs that are not there yet
    gpu_hours: float | None


@dataclass(frozen=True, kw_only=True)
class Forecast:
    starts: list[Start]  # each after those that it needs
    cpu_hours: float
    gpu_hours: float
    stopped: list[str]  # the names of the needed jobs that would not run
    problems: list[Problem]
    may_grow: bool


def forecast(plan: Plan) -> Forecast:
    history = History(plan.workspace)
    lineage = Lineage(history, plan.entries)
    starts = []
    for entry in plan.to_do:
        if not entry.problem:
            reason, changes = _reason(entry, history, lineage)
            is_set_up = math.isfinite(history.of(entry.job).started)
            cpu, gpu = _hours(entry.job, plan.workspace, is_set_up=is_set_up) or (None, None)
            name, id = label(entry.job), entry.job.job_id()
            starts.append(Start(name=name, id=id, reason=reason, changes=changes, cpu_hours=cpu, gpu_hours=gpu))
    return Forecast(
        starts=starts,
        cpu_hours=math.fsum(start.cpu_hours or 0 for start in starts),
        gpu_hours=math.fsum(start.gpu_hours or 0 for start in starts),
        stopped=[label(entry.job) for entry in plan.to_do if entry.problem],
        problems=list(plan.problems),
        may_grow=plan.may_grow,
    )


def _reason(entry: Entry, history: History, lineage: Lineage) -> tuple[str, list[Change]]:
    job = history.of(entry.job)
    if entry.standing in (Standing.RUNNING, Standing.QUEUED):
        return f"already {entry.standing}", []
    if math.isfinite(job.started):
        if has_lost_its_directory(job):
            return "its directory was removed or set aside", []
        if job.directory.is_begun():
            return "goes on where it stopped", []
    if not history.forerunners(class_of(job.directory.name)):
        return "new", []
    # A new input is reason enough, which spares most jobs of a large graph the search.
    unborn = (maker for maker in creators(entry.job._sis_inputs) if math.isinf(history.of(maker).started))
    if not (earlier := history.linked_in_place_of(job)) and (maker := next(unborn, None)):
        return f"follows {label(maker)}", []
    if not (earlier := earlier or lineage.predecessor(job)):
        return "new", []
    changes = compare(earlier, job)
    if own := [change for change in changes if not change.makers]:
        return f"differs from {earlier.name}" if earlier.name != job.name else "changed", own
    inputs = [history.name_of(change.makers[1]) for change in changes if change.makers]
    return f"follows {inputs[0]}" if inputs else f"differs from {earlier.name}", []


def _hours(job: Job, workspace: Workspace, *, is_set_up: bool) -> tuple[float, float] | None:
    """What the tasks that are left ask for, which is an upper limit unless they are resumed."""
    cpu = gpu = 0.0
    try:
        for task in job._sis_tasks():
            own = task.rqmt()
            asked = {**workspace.engine.backend_for(own).default_rqmt, **own}
            rqmt = in_standard_units(workspace.settings.check_engine_limits(asked, task))
            workers = sum(not (is_set_up and task.finished(number)) for number in task.task_ids())
            hours = workers * rqmt.get("time", 0) * (rqmt.get("multi_node_slots") or 1)
            cpu, gpu = cpu + hours * rqmt.get("cpu", 1), gpu + hours * (rqmt.get("gpu") or 0)
    except Exception:  # tasks() may count on its inputs
        return None
    return cpu, gpu
