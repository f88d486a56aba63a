"""Which jobs the targets of each config depend on, finished ones included."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from merope.dependencies import creators, walk
from merope.job import Job
from merope.manager.frontier import Waiter
from merope.paths import AbstractPath


class Reach:
    def __init__(self, configs: Iterable[str]) -> None:
        self.jobs: dict[str, Job] = {}
        self._configs = list(configs)
        # Under None are the targets of no one config, such as those that `update()` registers. They count for all.
        self._by_config: defaultdict[str | None, dict[str, Job]] = defaultdict(dict)

    def extend(self, waiter: Waiter, paths: Iterable[AbstractPath]) -> Iterator[Job]:
        """Note that `waiter` needs `paths`, and yield the jobs that this brings into the graph."""
        roots = creators(paths)
        if isinstance(waiter, Job):
            reaches = [jobs for jobs in self._by_config.values() if waiter.job_id() in jobs]
        else:
            reaches = [self._by_config[waiter.config]]
        for seen in reaches:
            for job in walk(roots, seen):
                if job._sis_id_cache not in self.jobs:
                    self.jobs[job._sis_id_cache] = job
                    yield job

    def configs_of(self, job: Job) -> list[str]:
        shared = job.job_id() in self._by_config[None]
        return [config for config in self._configs if shared or job.job_id() in self._by_config[config]]

    def by_config(self) -> Iterator[tuple[str, list[Job]]]:
        for config in self._configs:
            yield config, [*self._by_config[config].values(), *self._by_config[None].values()]
