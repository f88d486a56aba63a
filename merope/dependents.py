"""Finds the jobs that were made from a job's outputs, also those that no loaded config knows of."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator
from graphlib import TopologicalSorter
from typing import NamedTuple

from merope.job import Job, lasting_files
from merope.workdir.layout import JobDirectory
from merope.workdir.lookup import job_names
from merope.workdir.preparation import noted_inputs
from merope.workspace import current


class _Use(NamedTuple):
    """Jobs go by the names of their directories."""

    user: str
    maker: str
    file: str


def made_stale_by(job: Job) -> list[JobDirectory]:
    """The jobs that were begun on files which change if `job` goes on. Each comes before those that it needs."""
    origin, lasting = job._sis_directory(), lasting_files(job)
    users: defaultdict[str, set[str]] = defaultdict(set)
    for use in (*_uses_in_graph(), *_uses_on_disk(origin.work_dir)):
        if use.user != use.maker and not (use.maker == origin.name and use.file in lasting):
            users[use.maker].add(use.user)
    reached, pending = {}, [origin.name]
    while pending:
        if (name := pending.pop()) not in reached:
            reached[name] = sorted(users[name])
            pending += reached[name]
    found = (JobDirectory(origin.work_dir, name) for name in TopologicalSorter(reached).static_order())
    return [each for each in found if each != origin and (each.is_finished() or each.started_tasks())]


def _uses_in_graph() -> Iterator[_Use]:
    for job in current().jobs.values():
        for path in job._sis_inputs:
            if path.creator is not None:
                yield _Use(job._sis_directory_name(), path.creator._sis_directory_name(), f"output/{path.path}")


def _uses_on_disk(work_dir: str) -> Iterator[_Use]:
    names = list(job_names(work_dir))
    by_last_part = {os.path.basename(name): name for name in names}
    for name in names:
        for path in noted_inputs(JobDirectory(work_dir, name)):
            # Other setups reach the work directory by other paths, and a plain tk.Path may lead through alias/.
            if use := _use_of(path, name, by_last_part) or _use_of(os.path.realpath(path), name, by_last_part):
                yield use


def _use_of(path: str, user: str, by_last_part: dict[str, str]) -> _Use | None:
    parts = path.split("/")
    for index, part in enumerate(parts):
        if part in by_last_part:
            return _Use(user, by_last_part[part], "/".join(parts[index + 1 :]))
    return None
