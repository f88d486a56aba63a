"""Changes to the work directory that follow the loaded graph."""

from __future__ import annotations

from collections.abc import Iterable

from merope.dependencies import creators
from merope.graph import graph
from merope.job import Job
from merope.paths import AbstractPath
from merope.questions import agrees
from merope.workdir.retry import delete, start_afresh
from merope.workdir.sharing import find_finished, take_over

Cause = str | AbstractPath | Job


def import_work_directory(directories: str | Iterable[str], mode: str = "dryrun", use_alias: bool = False) -> None:
    """Take over the finished jobs that the graph needs, by "symlink", "copy" or "hardlink". "dryrun" lists them.

    With `use_alias`, the directories hold aliases, and a job is matched by its alias whatever its hash is.
    """
    _require_one_of(mode, "dryrun", "symlink", "copy", "hardlink")
    places = [directories] if isinstance(directories, str) else list(directories)
    tried: set[Job] = set()
    while jobs := [job for job in graph.jobs_sorted() if job not in tried]:  # an import may let `update()` add more
        tried.update(jobs)
        for job in jobs:
            if not job._sis_setup() and (source := find_finished(job, places, use_alias)):
                print(f"{mode}: {source} -> {job._sis_path()}")
                if mode != "dryrun":
                    take_over(source, job._sis_directory(), mode)


def remove_job_and_descendants(jobs: Cause | Iterable[Cause], mode: str = "remove") -> None:
    """After asking, "remove" or "move" aside these jobs and all that depend on them. "dryrun" lists them.

    A path stands for the jobs that read it, and a str for those with that text in their directory or in an input.
    """
    _require_one_of(mode, "remove", "move", "dryrun")
    causes = [jobs] if isinstance(jobs, Cause) else list(jobs)
    affected: dict[Job, None] = {}
    for job in graph.jobs_sorted():
        if any(_is_hit(job, cause) for cause in causes) or not affected.keys().isdisjoint(creators(job._sis_inputs)):
            affected[job] = None
    # The last first, so that an interruption leaves no result whose input is gone.
    present = [job for job in reversed(affected) if job._sis_setup()]
    print("\n".join(job._sis_path() for job in present) or "No job that depends on this has a directory.")
    if present and mode != "dryrun" and agrees(f"{mode.capitalize()} these {len(present)} directories?"):
        for job in present:
            (start_afresh if mode == "move" else delete)(job._sis_directory())
            job._sis_is_finished = False


def _is_hit(job: Job, cause: Cause) -> bool:
    if isinstance(cause, str):
        return any(
            cause in name for name in (job._sis_directory().path, *(path.get_path() for path in job._sis_inputs))
        )
    return job == cause or cause in job._sis_inputs


def _require_one_of(mode: str, *modes: str) -> None:
    if mode not in modes:
        raise ValueError(f"mode={mode!r}: choose one of {', '.join(map(repr, modes))}.")
