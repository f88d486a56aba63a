"""Which job was given which file of which other job, as far as the work directory tells."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from merope.workdir.layout import JobDirectory
from merope.workdir.lookup import job_names
from merope.workdir.preparation import noted_inputs


class Use(NamedTuple):
    """Jobs go by the names of their directories."""

    user: str
    maker: str
    file: str


def is_built_upon(job: JobDirectory, *, apart_from: Collection[str]) -> bool:
    """Whether another job was begun on any but these of its files."""
    uses = uses_among(inputs_on_disk(job.work_dir))
    users = {use.user for use in uses if use.maker == job.name and use.file not in apart_from} - {job.name}
    return any(JobDirectory(job.work_dir, user).is_begun() for user in users)


def inputs_on_disk(work_dir: str) -> dict[str, list[str]]:
    return {name: noted_inputs(JobDirectory(work_dir, name)) for name in job_names(work_dir)}


def uses_among(inputs: Mapping[str, list[str]]) -> Iterator[Use]:
    """`inputs` has each job's name, with the files that it was given."""
    by_last_part = {os.path.basename(name): name for name in inputs}
    for name, paths in inputs.items():
        for path in paths:
            # Other setups reach the work directory by other paths, and a plain tk.Path may lead through alias/.
            if use := _use_of(path, name, by_last_part) or _use_of(os.path.realpath(path), name, by_last_part):
                yield use


def _use_of(path: str, user: str, by_last_part: dict[str, str]) -> Use | None:
    parts = path.split("/")
    for index, part in enumerate(parts):
        if part in by_last_part:
            return Use(user, by_last_part[part], "/".join(parts[index + 1 :]))
    return None
