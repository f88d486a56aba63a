"""Keeps a run from using what an outdated job has made, or what other jobs have made of that."""

from __future__ import annotations

from collections.abc import Sequence

from merope.dependencies import in_running_order, walk
from merope.job import Job, can_be_outdated, lasting_files
from merope.manager import problems
from merope.manager.problems import Problems
from merope.paths import AbstractPath


class Staleness:
    """A job is asked once, when it is known to be finished. Until one is outdated, the graph is never searched."""

    def __init__(self, standing: Problems, configs: Sequence[str]) -> None:
        self._problems = standing
        self._configs = configs
        self._asked: set[Job] = set()
        self._outdated: dict[Job, set[str]] = {}  # each with its lasting files
        self._judged: dict[str, Job] = {}
        self._stale: set[Job] = set()

    def examine(self, job: Job) -> None:
        if can_be_outdated(job) and job not in self._asked and job._sis_finished():
            self._asked.add(job)
            self._outdated[job] = set()  # and so it stays if the job cannot tell
            self._problems.guard(job, self._ask, job)
            if job in self._outdated:
                self._judged.clear()

    def is_outdated(self, job: Job) -> bool:
        return job in self._outdated

    def withholds(self, path: AbstractPath) -> bool:
        if (creator := path.creator) is None:
            return False
        if creator._sis_is_finished:
            self.examine(creator)  # another manager may just have finished it
        if not self._outdated:
            return False
        if creator.job_id() not in self._judged:
            for job in in_running_order(walk([creator], self._judged)):
                if any(map(self._is_stale, job._sis_inputs)):
                    self._stale.add(job)
        return self._is_stale(path)

    def _ask(self, job: Job) -> None:
        if reason := job.outdated_because():
            self._outdated[job] = lasting_files(job)
            self._problems.report((job, "outdated"), problems.outdated(job, reason, self._configs))
        else:
            del self._outdated[job]

    def _is_stale(self, path: AbstractPath) -> bool:
        if path.creator in self._stale:
            return True
        return path.creator in self._outdated and f"output/{path.path}" not in self._outdated[path.creator]
