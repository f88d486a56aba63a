"""A job's logs, in its directory or in the archive of the clean-up."""

from __future__ import annotations

import contextlib
import os
import re
import tarfile
import time
import zlib
from collections.abc import Iterator
from typing import IO

from merope.errors import SetupError
from merope.workdir.layout import ARCHIVE, JobDirectory
from merope.workdir.tickets import underway_as

_LOG = re.compile(r"log\.\w+\.\d+(\.\d+|\.(error|old)\.\d+)?|engine/\w+\.\d+\.log")
_OF_PRESENT_TRY = re.compile(r"log\.\w+\.\d+")
_FOLLOW_SECONDS = 0.25
_DAMAGE = (OSError, EOFError, tarfile.TarError, zlib.error)


def log_sizes(job: JobDirectory) -> dict[str, int]:
    """By name, in the order in which they were last written."""
    found = []
    for folder in ("", "engine/"):
        with contextlib.suppress(OSError), os.scandir(job / folder) as entries:
            for entry in entries:
                if _LOG.fullmatch(folder + entry.name) and entry.is_file(follow_symlinks=False):
                    found.append((entry.stat().st_mtime, folder + entry.name, entry.stat().st_size))
    with contextlib.suppress(*_DAMAGE), tarfile.open(job / ARCHIVE) as archive:
        found += [(each.mtime, each.name, each.size) for each in archive if each.isfile() and _LOG.fullmatch(each.name)]
    return {name: size for _, name, size in sorted(found) if size or name.startswith("log")}


@contextlib.contextmanager
def opened_log(job: JobDirectory, name: str) -> Iterator[IO[bytes]]:
    """`name` is one of `log_sizes`."""
    with contextlib.ExitStack() as stack:
        try:
            file: IO[bytes] | None = stack.enter_context(open(job / name, "rb"))
        except FileNotFoundError:
            file = stack.enter_context(tarfile.open(job / ARCHIVE)).extractfile(name)
        assert file
        yield file


def main_log(job: JobDirectory, sizes: dict[str, int]) -> str | None:
    """That of a failed task, else of a running one, else the longest, since the last task is often a small one."""
    tasks = job.started_tasks()
    for task in [*(task for task in tasks if task.has_failed()), *filter(underway_as, tasks)]:
        for name in (os.path.relpath(path, job.path) for path in (task.log, task.engine_log)):
            if name in sizes:
                return name
    return max(filter(_OF_PRESENT_TRY.fullmatch, sizes), key=sizes.__getitem__, default=next(reversed(sizes), None))


def log_of_task(job: JobDirectory, sizes: dict[str, int], task: str) -> str:
    for name in (task, f"log.{task}", f"log.{task}.1"):
        if name in sizes:
            return name
    raise SetupError(f"{job.name} has no log of {task!r}. It has: {', '.join(sizes) or 'none yet'}.")


def end_of_log(job: JobDirectory, name: str, size: int, most_bytes: int) -> str:
    with opened_log(job, name) as file:
        file.seek(max(0, size - most_bytes))
        content = file.read(most_bytes)
    return (content.partition(b"\n")[2] or content if size > most_bytes else content).decode(errors="replace")


def follow(job: JobDirectory, read: dict[str, int], only: str | None) -> Iterator[tuple[str, bytes]]:
    """What the logs get beyond the `read` bytes of each, until the job has finished or failed."""
    while True:
        is_over = _is_over(job)  # asked first, so that the last lines are not missed
        for name, size in log_sizes(job).items():
            start = read.get(name, 0) if size >= read.get(name, 0) else 0  # a new try has a new file
            if size > start and (name == only if only else _OF_PRESENT_TRY.fullmatch(name)):
                with contextlib.suppress(FileNotFoundError), opened_log(job, name) as file:
                    file.seek(start)
                    yield name, file.read(size - start)
            read[name] = size
        if is_over:
            return
        time.sleep(_FOLLOW_SECONDS)


def _is_over(job: JobDirectory) -> bool:
    tasks = job.started_tasks()
    is_stopped = job.is_held() or any(task.has_failed() for task in tasks)
    return job.is_finished() or (is_stopped and not any(map(underway_as, tasks)))
