"""Which job was given which file of which other job, as far as the work directory tells."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from merope.workdir.directories import Directories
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
    directories = Directories(inputs)
    for name, paths in inputs.items():
        for path in paths:
            makers, file = next(directories.crossings(path), ((), ""))
            yield from (Use(name, maker, file) for maker in makers)
