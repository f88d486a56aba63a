"""Looking at jobs and running them by hand, as in `merope console`."""

from __future__ import annotations

import subprocess
from typing import cast

from merope.errors import SetupError
from merope.graph import graph
from merope.job import Job, label
from merope.paths import AbstractPath, in_order
from merope.workspace import current


def find_job(pattern: str) -> list[Job]:
    """List the jobs that have `pattern` in their directory or in an alias."""
    jobs = cast("list[Job]", graph.find(pattern, mode="job"))
    print("\n".join(f"{number}: {job}" for number, job in enumerate(jobs)) or f"No job matches {pattern!r}.")
    return jobs


def find_path(pattern: str) -> list[AbstractPath]:
    return cast("list[AbstractPath]", graph.find(pattern, mode="path"))


def job_info(job: Job) -> None:
    sections = {
        "Arguments": [f"{name}: {value!r}" for name, value in job._sis_kwargs.items()],
        "Inputs": [path.get_path() for path in in_order(job._sis_inputs)],
        "Outputs": sorted(job._sis_outputs),
    }
    print(f"Job id: {job.job_id()}\nJob dir: {job._sis_directory().path}")
    for title, lines in sections.items():
        print("\n  ".join([f"{title}:", *lines]))


def setup_job_directory(job: Job | AbstractPath) -> None:
    """Write the job's directory, or that of a path's creator, as the manager does before the first task."""
    creator = job.creator if isinstance(job, AbstractPath) else job
    if not isinstance(creator, Job):
        raise TypeError(f"{job!r} is neither a job nor the output of one.")
    if not creator._sis_runnable():
        missing = ", ".join(path.get_path() for path in in_order(creator._sis_inputs) if not path.available())
        raise SetupError(f"{label(creator)} cannot be set up before its inputs are there: {missing}")
    creator._sis_setup_directory()


def run_job(job: Job, task_name: str | None = None, task_id: int = 1, force_resume: bool = False) -> None:
    """Run one task, by default the first, on this terminal. Raises if it fails."""
    if not job._sis_setup():
        setup_job_directory(job)
    tasks = {task.name(): task for task in job._sis_tasks()}
    if (task := tasks.get(task_name or next(iter(tasks)))) is None:
        raise SetupError(f"{label(job)} has no task {task_name!r}, only {', '.join(tasks)}.")
    subprocess.run(task.get_worker_call(task_id), cwd=current().settings.BASE_DIR, check=True)
