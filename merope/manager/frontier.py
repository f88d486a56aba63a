"""Who waits for which path. The graph is explored from the targets, and never behind a finished job."""

from __future__ import annotations

import os
from collections import Counter, deque
from collections.abc import Callable, Iterable

from merope.job import Job
from merope.paths import AbstractPath, in_order
from merope.targets import Target

Waiter = Job | Target


class Frontier:
    """Hands out each unfinished job and each target as soon as all that it needs is there."""

    def __init__(self, *, files_must_exist: bool, is_withheld: Callable[[AbstractPath], bool]) -> None:
        self.jobs: dict[Job, int] = {}  # those that were unfinished when first needed, with their number of inputs
        self.errors: dict[AbstractPath, Exception] = {}  # from the last test of a path's availability
        self._files_must_exist = files_must_exist
        self._is_withheld = is_withheld
        self._unexplored: deque[Job] = deque()
        self._ready: deque[Waiter] = deque()
        self._missing: Counter[Waiter] = Counter()
        self._awaited: dict[Job | None, dict[AbstractPath, list[Waiter]]] = {}
        self._settled: dict[Job | None, None] = {}  # awaited creators that will write nothing more

    def wait(self, waiter: Waiter, paths: Iterable[AbstractPath]) -> None:
        missing = 0
        for path in in_order(paths):
            creator = path.creator
            if creator is not None and creator not in self.jobs and not creator._sis_finished():
                self.jobs[creator] = len(creator._sis_inputs)
                self._unexplored.append(creator)
            if not self._has_arrived(path):
                self._awaited.setdefault(creator, {}).setdefault(path, []).append(waiter)
                self._note_if_settled(creator)
                missing += 1
        if missing:
            self._missing[waiter] = missing
        else:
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
        if awaited:
            self._note_if_settled(creator)
        else:
            self._awaited.pop(creator, None)
            self._settled.pop(creator, None)

    def has_new_inputs(self, job: Job) -> bool:
        """Since this was last asked. A callback or an async config may add some while the job waits."""
        known, self.jobs[job] = self.jobs[job], len(job._sis_inputs)
        return self.jobs[job] != known

    def is_awaited(self, job: Job) -> bool:
        return job in self._awaited

    def absent_outputs(self, job: Job) -> list[AbstractPath]:
        """Those that something waits for and that are not on the disk."""
        return [path for path in self._awaited.get(job, ()) if self._is_absent(path)]

    def recheck_stranded(self) -> dict[AbstractPath, list[Waiter]]:
        """Look again for the paths that no unfinished job is going to write, and give those that are still missing."""
        for creator in list(self._settled):
            self.recheck(creator)
        missing = {path: waiters for creator in self._settled for path, waiters in self._awaited[creator].items()}
        return {path: waiters for path, waiters in missing.items() if not self._is_withheld(path)}

    def _note_if_settled(self, creator: Job | None) -> None:
        if creator is None or creator._sis_is_finished:
            self._settled[creator] = None

    def _has_arrived(self, path: AbstractPath) -> bool:
        if awaits_end_of_job(path):
            return False
        if self.errors:
            self.errors.pop(path, None)
        try:
            return path.available() and not self._is_absent(path) and not self._is_withheld(path)
        except Exception as error:  # a recipe's own test may trip over a file that is being written
            self.errors[path] = error
            return False

    def _is_absent(self, path: AbstractPath) -> bool:
        # A path with its own test of availability may stand for something other than a file of that name.
        return self._files_must_exist and path._available is None and not os.path.exists(path.get_path())


def may_release_early(job: Job) -> bool:
    """Whether other jobs can have used outputs of this unfinished one."""
    return not all(map(awaits_end_of_job, job._sis_outputs.values()))


def awaits_end_of_job(path: AbstractPath) -> bool:
    """Whether its job was last seen unfinished and releases nothing early. That takes no call to the file system."""
    return (
        (creator := path.creator) is not None
        and not creator._sis_is_finished
        and path._available is None
        and type(path).available is AbstractPath.available
        and getattr(creator.path_available, "__func__", None) is Job.path_available
    )
