"""Finds and sets aside the jobs that were made from a job's outputs, also those that no loaded config knows of."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from graphlib import TopologicalSorter

from merope.job import Job
from merope.provenance.job_record import recorded_inputs, recorded_jobs
from merope.workdir.layout import JobDirectory
from merope.workdir.retry import require_idle, start_afresh
from merope.workdir.uses import Use, inputs_on_disk, uses_among
from merope.workspace import current


def made_stale_by(origins: Mapping[JobDirectory, Collection[str]]) -> list[JobDirectory]:
    """The other jobs that were begun on files of `origins`, each of which is given with the files that last.

    Each comes before those that it needs. Raises if one of them is running, or one of the origins.
    """
    work_dir = next(iter(origins)).work_dir
    lasting = {origin.name: files for origin, files in origins.items()}
    users: defaultdict[str, set[str]] = defaultdict(set)
    pending = []
    for use in (*_uses_in_graph(), *_past_uses(work_dir)):
        if use.user != use.maker and use.user not in lasting:
            users[use.maker].add(use.user)
            if use.maker in lasting and use.file not in lasting[use.maker]:
                pending.append(use.user)
    pending.sort()
    reached = {}
    while pending:
        if (name := pending.pop()) not in reached:
            reached[name] = sorted(users[name])
            pending += reached[name]
    found = (JobDirectory(work_dir, name) for name in TopologicalSorter(reached).static_order())
    stale = [directory for directory in found if directory.is_begun()]
    for directory in (*origins, *stale):
        require_idle(directory)
    return stale


def set_aside(stale: list[JobDirectory]) -> None:
    """To be done before their origin: after an interruption, no result is then left whose input is gone."""
    known = jobs_by_directory()
    for directory in stale:
        # A new directory, even an empty one, keeps `tk.import_work_directory` from bringing the stale one back.
        start_afresh(directory, {"hold": "hold"})
        if directory.name in known:
            known[directory.name]._sis_is_finished = False


def jobs_by_directory() -> dict[str, Job]:
    """Those that the loaded configs have made."""
    return {job._sis_directory_name(): job for job in current().jobs.values()}


def _uses_in_graph() -> Iterator[Use]:
    for name, job in jobs_by_directory().items():
        for path in job._sis_inputs:
            if path.creator is not None:
                yield Use(name, path.creator._sis_directory_name(), f"output/{path.path}")


def _past_uses(work_dir: str) -> Iterator[Use]:
    present = inputs_on_disk(work_dir)
    # A job that was removed to free space still connects those before it with those after it.
    removed = {job.name: recorded_inputs(job) for job in recorded_jobs(work_dir) if job.name not in present}
    return uses_among(present | removed)
