"""`tk.sis_graph`: all jobs behind a set of targets, for scripts and the console."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from merope.dependencies import creators, in_running_order, walk
from merope.job import Job
from merope.paths import AbstractPath, in_order
from merope.targets import Target
from merope.workspace import current


class Graph:
    """With `update_graph`, each job whose inputs are there gets to add more, which can bring in further jobs."""

    def __init__(self) -> None:
        self._targets: list[Target] = []

    @property
    def targets(self) -> list[Target]:
        return self._targets

    @property
    def targets_dict(self) -> dict[str, Target]:
        return {target.name: target for target in self.targets}

    def add_target(self, target: Target) -> None:
        self.targets.append(target)

    def jobs(self, *, update_graph: bool = True) -> list[Job]:
        return list(self._walk(None, update_graph))

    def jobs_sorted(self, *, update_graph: bool = True) -> Iterator[Job]:
        """Each job after all that it needs."""
        return in_running_order(self._walk(None, update_graph))

    def id_to_job_dict(self) -> dict[str, Job]:
        return {job.job_id(): job for job in self.jobs()}

    def job_by_id(self, sis_id: str) -> Job | None:
        return self.id_to_job_dict().get(sis_id)

    def __contains__(self, job: Job) -> bool:
        return job.job_id() in self.id_to_job_dict()

    def update_nodes(self) -> None:
        self.jobs()

    def find(self, pattern: str, mode: str = "all", *, update_graph: bool = True) -> list[Job | AbstractPath]:
        """The jobs with `pattern` in their directory or a name, and the inputs with it in their path.

        `mode` is "job", "path" or "all".
        """
        if mode not in ("all", "job", "path"):
            raise ValueError(f"mode={mode!r}: choose 'job', 'path' or 'all'.")
        jobs = self.jobs(update_graph=update_graph)
        named = [job for job in jobs if any(pattern in name for name in _names(job))]
        paths = in_order({path for job in jobs for path in job._sis_inputs if pattern in path.get_path()})
        return [*(named if mode != "path" else ()), *(paths if mode != "job" else ())]

    def for_all_nodes(
        self,
        f: Callable[[Job], object],
        nodes: Iterable[Job] | None = None,
        bottom_up: bool = False,
        *,
        update_graph: bool = True,
        pool: object = None,
    ) -> set[str]:
        """Call `f` for each job, and return their ids. Going down, a false result other than None ends the branch."""
        if bottom_up:
            jobs = list(in_running_order(self._walk(nodes, update_graph)))
            for job in jobs:
                f(job)
        else:
            jobs = list(self._walk(nodes, update_graph, lambda job: (result := f(job)) is None or result))
        return {job.job_id() for job in jobs}

    def get_jobs_by_status(
        self, nodes: Iterable[Job] | None = None, engine: object = None, skip_finished: bool = False
    ) -> defaultdict[Any, set[Any]]:
        """The keys are equal to `gs.STATE_RUNNABLE` and its like. With `skip_finished`, only what is still needed."""
        from merope.manager.overview import jobs_by_state  # workers import this module, and need no manager

        return jobs_by_state(self._roots(nodes), current().settings, skip_finished=skip_finished)

    def _roots(self, nodes: Iterable[Job] | None) -> Iterator[Job]:
        """Lazy, because `update()` may register more targets during a walk."""
        if nodes is not None:
            return iter(nodes)
        return (job for target in self.targets for job in creators(target.needs()))

    def _walk(
        self, nodes: Iterable[Job] | None, update_graph: bool, enter: Callable[[Job], object] | None = None
    ) -> Iterator[Job]:
        for job in walk(self._roots(nodes), {}, enter):
            if update_graph and job._sis_update_possible():
                job._sis_runnable()
            yield job


class _OfCurrentWorkspace(Graph):
    @property
    def targets(self) -> list[Target]:
        return current().targets


def _names(job: Job) -> Iterable[str]:
    return filter(None, (job._sis_path(), job.get_vis_name(), *(job.get_aliases() or ())))


graph: Graph = _OfCurrentWorkspace()
