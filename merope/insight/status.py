"""The plan in short: counts, what is at work, and what is in the way."""

from __future__ import annotations

from dataclasses import dataclass

from merope.insight.activity import Activity, activity_of
from merope.insight.drift import Drift, find_drift
from merope.insight.plan import Plan, Standing
from merope.job import label
from merope.manager.observer import Problem


@dataclass(frozen=True, kw_only=True)
class Trouble:
    state: str
    id: str | None  # of the job that has it; a missing file has none
    problem: Problem
    blocked: list[str]


@dataclass(frozen=True, kw_only=True)
class Status:
    configs: list[str]
    counts: dict[Standing, int]
    running: list[Activity]
    queued: list[Activity]
    problems: list[Trouble]
    drift: list[Drift]
    may_grow: bool


def status_of(plan: Plan) -> Status:
    settings = plan.workspace.settings
    owners = {each.problem: each for each in plan.entries.values() if each.standing is not Standing.BLOCKED}
    troubles = [
        Trouble(
            state=owners[problem].standing if problem in owners else "missing",
            id=owners[problem].job.job_id() if problem in owners else None,
            problem=problem,
            blocked=sorted(map(label, blocked)),
        )
        for problem, blocked in plan.problems.items()
    ]
    return Status(
        configs=plan.workspace.configs,
        counts=plan.counts(),
        running=[activity_of(job, settings) for job in plan.jobs_that_are(Standing.RUNNING)],
        queued=[activity_of(job, settings) for job in plan.jobs_that_are(Standing.QUEUED)],
        problems=troubles,
        drift=find_drift(settings, lambda: plan.entries),
        may_grow=plan.may_grow,
    )
