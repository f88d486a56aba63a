"""Makes a job's directory, and gets the job back from it in a worker."""

from __future__ import annotations

import gzip
import os
import pickle
from collections.abc import Iterator
from typing import TYPE_CHECKING

from merope import files
from merope.errors import SetupError
from merope.workdir.layout import ARCHIVE, JobDirectory
from merope.workdir.successor import install_successor

if TYPE_CHECKING:
    from merope.job import Job

_LONGEST_FILE_NAME = 255
_INPUT = "INPUT: "
_ALIAS = "ALIAS: "
_PARAMETER = "PARAMETER: "


def set_up(job: Job) -> None:
    """Safe to repeat. The saved job is replaced, so that changes outside the hash reach its later tasks."""
    directory = job._sis_directory()
    saved = gzip.compress(_pickled(job), compresslevel=1)
    if os.path.islink(directory.path) and not os.path.exists(directory.path):
        files.remove(directory.path)  # an imported job whose original is gone
    install_successor(directory)  # if a kill came just after the old directory was set aside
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


def load_job(place: str) -> Job:
    """The job saved in a job directory, cleaned up or not, or in the `job.save` or archive that is named."""
    if os.path.isdir(place):
        saved, archive = os.path.join(place, "job.save"), os.path.join(place, ARCHIVE)
        place = archive if os.path.exists(archive) and not os.path.exists(saved) else saved
    if not os.path.isfile(place):
        raise SetupError(f"There is no saved job at {place}. Name a job's directory.")
    job: Job = pickle.loads(gzip.decompress(_saved_bytes(place)))
    return job


def noted_inputs(job: JobDirectory) -> list[str]:
    """The files that the job was given when it ran, under either manager. The clean-up spares this list."""
    return _noted(job, _INPUT)


def noted_aliases(job: JobDirectory) -> list[str]:
    return _noted(job, _ALIAS)


def noted_parameters(job: JobDirectory) -> dict[str, str]:
    """The first line of each."""
    return {name: value for name, _, value in (line.partition(": ") for line in _noted(job, _PARAMETER))}


def parameters_as_text(job: Job) -> dict[str, str]:
    found = {}
    for name, value in sorted(job._sis_kwargs.items()):
        try:
            found[name] = f"{value}"
        except Exception as error:  # a delayed value that only the worker can compute
            found[name] = f"<{type(value).__name__}: {type(error).__name__}>"
    return found


def _noted(job: JobDirectory, prefix: str) -> list[str]:
    try:
        with open(job / "info", encoding="utf-8", errors="replace") as file:
            return [line.removeprefix(prefix).rstrip("\n") for line in file if line.startswith(prefix)]
    except FileNotFoundError:
        return []


def _saved_bytes(place: str) -> bytes:
    if not place.endswith(ARCHIVE):
        with open(place, "rb") as file:
            return file.read()
    import tarfile

    with tarfile.open(place) as archive:
        if "job.save" not in archive.getnames() or not (member := archive.extractfile("job.save")):
            raise SetupError(f"{place} holds no job.save.")
        return member.read()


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
    yield from (f"TAG: {tag}" for tag in sorted(job._sis_tags))
    yield from sorted(f"{_INPUT}{path.get_path()}" for path in job._sis_inputs)
    yield from (f"{_PARAMETER}{name}: {value}" for name, value in parameters_as_text(job).items())
    yield from (f"{_ALIAS}{alias}" for alias in sorted(job.get_aliases() or ()))
    for stack in vars(job).get("_sis_stacktrace", ()):
        yield "STACKTRACE:\n" + "".join(stack.format()).rstrip("\n")
