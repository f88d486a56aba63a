"""The graph as few enough boxes to take in: one for each job, or one for each class."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass

from merope.dependencies import creators, in_running_order, walk
from merope.insight.plan import Plan, Standing
from merope.job import Job, label
from merope.workdir.lookup import class_of, matches

_MOST_BOXES = 60


@dataclass(frozen=True, kw_only=True)
class Box:
    key: str  # the id of the job, or its part before the hash
    title: str
    kind: str
    counts: dict[Standing, int]
    column: int
    needs: list[str]  # but for those that another of them needs


@dataclass(frozen=True)
class Sketch:
    is_grouped: bool
    boxes: list[Box]


def sketch_of(plan: Plan, pattern: str = "") -> Sketch:
    """The jobs that match, with all that they need."""
    jobs = list(in_running_order(walk(matching(plan, pattern), {})))
    is_grouped = len(jobs) > _MOST_BOXES
    keys = {job: class_of(job.job_id()) if is_grouped else job.job_id() for job in jobs}
    members: defaultdict[str, list[Job]] = defaultdict(list)
    for job in jobs:
        members[keys[job]].append(job)
    boxes: dict[str, Box] = {}
    behind: defaultdict[str, set[str]] = defaultdict(set)
    for key, group in members.items():
        needs = sorted({keys[maker] for job in group for maker in creators(job._sis_inputs)} - {key})
        implied = set().union(*(behind[need] for need in needs))
        behind[key] = implied | set(needs)
        counts = Counter(plan.entries[job].standing for job in group)
        kind = type(group[0]).__name__
        boxes[key] = Box(
            key=key,
            title=label(group[0]) if not is_grouped and group[0].get_aliases() else kind,
            kind=kind,
            counts={standing: counts[standing] for standing in Standing if counts[standing]},
            # Classes may need each other. Then the one that came first stands to the left.
            column=max((boxes[need].column + 1 for need in needs if need in boxes), default=0),
            needs=[need for need in needs if need not in implied],
        )
    return Sketch(is_grouped, list(boxes.values()))


def matching(plan: Plan, pattern: str) -> list[Job]:
    return [job for job in plan.entries if not pattern or matches(pattern, label(job), job.job_id())]
