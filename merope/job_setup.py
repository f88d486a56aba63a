"""Makes a job's directory, and gets the job back from it in a worker."""

from __future__ import annotations

import gzip
import os
import pickle
from collections.abc import Iterator

from merope import files
from merope.job import Job
from merope.job_directory import JobDirectory

_LONGEST_FILE_NAME = 255


def set_up(job: Job) -> None:
    """Safe to repeat. The saved job is replaced, so that changes outside the hash reach its later tasks."""
    directory = job._sis_directory()
    saved = gzip.compress(_pickled(job), compresslevel=1)
    if os.path.islink(directory.path) and not os.path.exists(directory.path):
        files.remove(directory.path)  # an imported job whose original is gone
    for folder in ("output", "work", "input", "engine"):
        os.makedirs(directory / folder, exist_ok=True)
    for output in job._sis_output_dirs:
        os.makedirs(output.get_path(), exist_ok=True)
    for creator in {path.creator for path in job._sis_inputs if path.creator}:
        name = creator.job_id().replace("/", "_")
        if len(name) > _LONGEST_FILE_NAME:
            name = os.path.basename(creator.job_id())
        files.point(directory / f"input/{name}", creator._sis_directory().path)
    files.replace(directory / "info", "".join(f"{line}\n" for line in _info(job)))
    files.replace(directory / "job.save", saved)


def load_job(directory: JobDirectory) -> Job:
    with gzip.open(directory / "job.save") as file:
        job: Job = pickle.load(file)
    return job


def _pickled(job: Job) -> bytes:
    try:
        return pickle.dumps(job)
    except Exception as error:
        error.add_note(
            f"{type(job).__name__} reaches its worker as a pickle. Its class and all its arguments and attributes "
            "have to be picklable: define functions and classes at the top level of a module."
        )
        raise


def _info(job: Job) -> Iterator[str]:
    yield from (f"TAG: {tag}" for tag in sorted(job.tags))
    yield from sorted(f"INPUT: {path.get_path()}" for path in job._sis_inputs)
    for name, value in sorted(job._sis_kwargs.items()):
        try:
            yield f"PARAMETER: {name}: {value}"
        except Exception as error:  # a delayed value that only the worker can compute
            yield f"PARAMETER: {name}: <{type(value).__name__}: {type(error).__name__}>"
    yield from (f"ALIAS: {alias}" for alias in sorted(job.get_aliases() or ()))
