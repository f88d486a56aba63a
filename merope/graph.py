"""Who waits for which path. The graph is explored from the targets, and never behind a finished job."""

from __future__ import annotations

import os
from collections import Counter, deque
from collections.abc import Iterable, Iterator

from merope.job import Job
from merope.paths import AbstractPath
from merope.targets import Target

Waiter = Job | Target


def jobs_behind(paths: Iterable[AbstractPath], seen: set[Job]) -> Iterator[Job]:
    """Every job that `paths` depend on, finished or not, except those in `seen`, to which they are added."""
    pending = sorted(paths, reverse=True)
    while pending:
        job = pending.pop().creator
        if job is not None and job not in seen:
            seen.add(job)
            yield job
            pending += job._sis_inputs


class Frontier:
    """Hands out each unfinished job and each target as soon as all that it needs is there."""

    def __init__(self, *, files_must_exist: bool) -> None:
        self.jobs: set[Job] = set()  # those that were unfinished when first needed
        self._files_must_exist = files_must_exist
        self._unexplored: deque[Job] = deque()
        self._ready: deque[Waiter] = deque()
        self._missing: Counter[Waiter] = Counter()
        self._awaited: dict[Job | None, dict[AbstractPath, list[Waiter]]] = {}

    def wait(self, waiter: Waiter, paths: Iterable[AbstractPath]) -> None:
        for path in sorted(paths):
            creator = path.creator
            if creator is not None and creator not in self.jobs and not creator._sis_finished():
                self.jobs.add(creator)
                self._unexplored.append(creator)
            if not self._has_arrived(path):
                self._awaited.setdefault(creator, {}).setdefault(path, []).append(waiter)
                self._missing[waiter] += 1
        if not self._missing[waiter]:
            self._ready.append(waiter)

    def next_ready(self) -> Waiter | None:
        while self._unexplored:
            job = self._unexplored.popleft()
            self.wait(job, job._sis_inputs)
        return self._ready.popleft() if self._ready else None

    def recheck(self, creator: Job | None) -> None:
        """Look again for the awaited outputs of one job, or with None for the files from outside the graph."""
        awaited = self._awaited.get(creator, {})
        for path in [path for path in awaited if self._has_arrived(path)]:
            for waiter in awaited.pop(path):
                self._missing[waiter] -= 1
                if not self._missing[waiter]:
                    del self._missing[waiter]
                    self._ready.append(waiter)
        if not awaited:
            self._awaited.pop(creator, None)

    def absent_outputs(self, job: Job) -> list[AbstractPath]:
        """Those that something waits for and that are not on the disk."""
        return [path for path in self._awaited.get(job, ()) if self._is_absent(path)]

    def awaited(self) -> Iterator[tuple[AbstractPath, list[Waiter]]]:
        for paths in self._awaited.values():
            yield from paths.items()

    def _has_arrived(self, path: AbstractPath) -> bool:
        return path.available() and not self._is_absent(path)

    def _is_absent(self, path: AbstractPath) -> bool:
        # A path with its own test of availability may stand for something other than a file of that name.
        return self._files_must_exist and path._available is None and not os.path.exists(path.get_path())
