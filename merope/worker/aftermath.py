"""A task is over only when the threads and `atexit` functions that it left are: they may still be writing results."""

from __future__ import annotations

import atexit
import contextlib
import logging
import os
import sys
import threading
import time
from collections.abc import Callable

import psutil

from merope.workdir.leftovers import end_own_descendants
from merope.worker.inputs import FileWatch

log = logging.getLogger(__name__)

_IDLE_SECONDS = 10
_IDLE_CPU_SECONDS = 0.5


class Aftermath:
    """Make it before the task runs, so that its turn at exit comes after that of all that the task registers."""

    def __init__(self, outputs: str) -> None:
        self._outputs = outputs
        self._pid = os.getpid()
        self._conclude: Callable[[], None] | None = None
        self._turn = threading.Lock()
        atexit.register(self._at_exit)

    def then(self, conclude: Callable[[], None]) -> None:
        """Have `conclude` called as the process ends, or once what keeps it alive has done nothing for a while."""
        self._conclude = conclude
        threading.Thread(target=self._watch, name="aftermath", daemon=True).start()

    def _at_exit(self) -> None:
        if self._conclude and os.getpid() == self._pid:
            self._turn.acquire()
            self._conclude()

    def _watch(self) -> None:
        time.sleep(1)  # most processes are gone by then
        while True:
            outputs, cpu = FileWatch([self._outputs]), _cpu_seconds()
            log.warning("Waiting for threads or processes that the task left")
            time.sleep(_IDLE_SECONDS)
            if not outputs.changed() and _cpu_seconds() < cpu + _IDLE_CPU_SECONDS:
                break
        if self._conclude and self._turn.acquire(blocking=False):
            log.warning("They have done nothing for %d seconds, and are ended.", _IDLE_SECONDS)
            end_own_descendants()
            sys.stdout.flush()
            try:
                self._conclude()
            finally:
                os._exit(0)


def _cpu_seconds() -> float:
    seconds, worker = 0.0, psutil.Process()
    for process in (worker, *worker.children(recursive=True)):
        with contextlib.suppress(psutil.Error):
            seconds += sum(process.cpu_times()[:4])
    return seconds
