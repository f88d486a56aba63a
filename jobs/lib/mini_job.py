"""The most common kind of job."""

from collections.abc import Iterator

from sisyphus import Job, Task

__all__ = ["MiniJob"]


class MiniJob(Job):
    """Has one small task, ``run``, which can be repeated after an interruption."""

    def tasks(self) -> Iterator[Task]:
        yield Task("run", resume="run", mini_task=True)
