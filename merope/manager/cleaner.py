"""`JOB_AUTO_CLEANUP`: archives finished jobs beside the run, since deleting a large `work/` can take minutes."""

from __future__ import annotations

import logging
import math
import os
import threading
import time
from collections import deque

from merope.job import Job, label
from merope.manager.reach import Reach
from merope.settings import Settings

log = logging.getLogger(__name__)


class Cleaner:
    """Takes this run's jobs `WAIT_PERIOD_JOB_CLEANUP` after their end, and earlier runs' once this one has lasted."""

    def __init__(self, settings: Settings, reach: Reach, *, enabled: bool) -> None:
        self._enabled = enabled
        self._settings = settings
        self._reach = reach
        self._own: deque[tuple[float, Job]] = deque()  # each with the time when it is due
        self._sweep_time = time.monotonic() + settings.JOB_CLEANER_INTERVAL if enabled else math.inf
        self._due: deque[Job] = deque()
        self._earlier: deque[Job] = deque()
        self._thread: threading.Thread | None = None

    def finished(self, job: Job) -> None:
        if self._enabled:
            self._own.append((time.monotonic() + self._settings.WAIT_PERIOD_JOB_CLEANUP, job))

    def poll(self) -> None:
        now = time.monotonic()
        while self._own and self._own[0][0] <= now:
            self._due.append(self._own.popleft()[1])
        if now >= self._sweep_time:
            self._sweep_time = math.inf
            self._earlier.extend(self._reach.jobs.values())
        if (self._due or self._earlier) and not (self._thread and self._thread.is_alive()):
            self._thread = threading.Thread(target=self._work, name="cleaner", daemon=True)
            self._thread.start()

    def close(self) -> None:
        """Complete what is due of this run's jobs. The others are left to a later run."""
        self._sweep_time, self._earlier = math.inf, deque()
        self.poll()
        if self._thread:
            self._thread.join()
        self._work()  # the thread may have been about to end when more fell due

    def _work(self) -> None:
        while line := self._due or self._earlier:
            job = line.popleft()
            try:
                if job._sis_cleanable() and (line is self._due or self._has_rested(job)):
                    job._sis_cleanup()
            except Exception as error:
                log.warning("Could not clean up %s: %s", label(job), error)

    def _has_rested(self, job: Job) -> bool:
        age = time.time() - os.path.getmtime(job._sis_directory() / "finished")
        return age >= self._settings.WAIT_PERIOD_JOB_CLEANUP
