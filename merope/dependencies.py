"""Walks from paths back to the jobs that they depend on, with no recursion, so that a chain may be of any length."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from merope.job import Job
from merope.paths import AbstractPath, in_order


def creators(paths: Iterable[AbstractPath]) -> list[Job]:
    return [path.creator for path in in_order(paths) if path.creator is not None]


def walk(roots: Iterable[Job], seen: dict[str, Job], enter: Callable[[Job], object] | None = None) -> Iterator[Job]:
    """The roots and all jobs behind them, except those in `seen`, to which they are added by id.

    A job's inputs are read after it was yielded, so the caller may update them. They are left out unless `enter(job)`.
    """
    for root in roots:
        pending = [root]
        while pending:
            job = pending.pop()
            if job._sis_id_cache not in seen:
                seen[job._sis_id_cache] = job
                yield job
                if enter is None or enter(job):
                    pending += reversed(creators(job._sis_inputs))


def in_running_order(jobs: Iterable[Job]) -> Iterator[Job]:
    """Each job after those among `jobs` that it needs: depth first, and by id where there is a choice."""
    users: dict[Job, list[Job]] = {job: [] for job in sorted(jobs, key=Job.job_id, reverse=True)}
    missing = {}
    for job in users:
        needed = {creator for creator in creators(job._sis_inputs) if creator in users}
        missing[job] = len(needed)
        for creator in needed:
            users[creator].append(job)
    pending = [job for job in users if not missing[job]]
    while pending:
        job = pending.pop()
        if missing[job] > 1:
            missing[job] -= 1
        else:
            yield job
            pending += users[job]
