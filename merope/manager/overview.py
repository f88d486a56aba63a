"""The state of every job in a graph, as the files now have it. Looking changes nothing on the disk."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from merope.dependencies import walk
from merope.job import Job
from merope.manager.frontier import awaits_end_of_job
from merope.manager.states import State, Status, Unit, status_of, units_of
from merope.settings import Settings


def jobs_by_state(roots: Iterable[Job], settings: Settings, *, skip_finished: bool) -> defaultdict[State, set[Any]]:
    """Jobs, and under the two input states the names of the outside files that they need."""
    found: defaultdict[State, set[Any]] = defaultdict(set)
    jobs, outside = [], set()
    for job in walk(roots, {}, enter=lambda job: not (skip_finished and job._sis_is_finished)):
        if not (job._sis_finished() and skip_finished):
            if job._sis_update_possible():
                job._sis_runnable()
            jobs.append(job)
    for job in jobs:
        found[state_of(job, settings)].add(job)
        outside.update([path for path in job._sis_inputs if path.creator is None])
    for path in outside:
        found[State.INPUT_PATH if path.available() else State.INPUT_MISSING].add(path.get_path())
    return found


def state_of(job: Job, settings: Settings) -> State:
    """Whether it and the jobs just behind it are finished has been looked up before."""
    if job._sis_is_finished:
        return State.FINISHED
    for path in job._sis_inputs:
        if awaits_end_of_job(path) or not path.available():
            return State.WAITING
    if job._sis_is_set_to_hold():
        return State.HOLD
    states = {status.state for _, status in present_task(job, settings)} - {State.FINISHED}
    # Runnable also with all tasks done: a manager has yet to check the outputs.
    return next((state for state in State if state in states), State.RUNNABLE)


def present_task(job: Job, settings: Settings) -> list[tuple[Unit, Status]]:
    """Each id of the first task that is not finished. Nothing if the job has no directory."""
    for task in job._sis_tasks() if job._sis_setup() else ():
        units = [(unit, status_of(unit, settings)) for unit in units_of(job, task)]
        if any(status.state is not State.FINISHED for _, status in units):
            return units
    return []
