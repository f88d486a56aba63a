"""Keeps a running task's claim fresh and its `usage` file up to date."""

from __future__ import annotations

import contextlib
import logging
import os
import socket
import threading
import time

import psutil

from merope.attempts import Attempt
from merope.submit_log import submissions

log = logging.getLogger(__name__)

_PERIOD_SECONDS = 10
_GIGABYTE = 2**30


class Heartbeat:
    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._user = os.environ.get("USER", str(os.getuid()))
        self._start = time.monotonic()
        self._last_cpu = (self._start, sum(os.times()[:4]))
        self._peak = {"cpu": 0.0, "rss": 0.0, "vms": 0.0}
        self._stopping = threading.Event()
        self._beat()
        self._thread = threading.Thread(target=self._keep_beating, name="heartbeat", daemon=True)
        self._thread.start()

    def stop(self, *, out_of_memory: bool) -> None:
        self._stopping.set()
        self._thread.join()
        self._beat(out_of_memory)

    def _keep_beating(self) -> None:
        while not self._stopping.wait(_PERIOD_SECONDS):
            self._beat()

    def _beat(self, out_of_memory: bool = False) -> None:
        current = self._measure()
        self._peak = {key: max(peak, current[key]) for key, peak in self._peak.items()}
        try:
            self._attempt.renew()
            self._attempt.task.write_usage(
                {
                    "current": current,
                    "max": self._peak,
                    "current_time": time.ctime(),
                    "host": socket.gethostname(),
                    "pid": os.getpid(),
                    "user": (self._user,),
                    "used_time": (time.monotonic() - self._start) / 3600,
                    "out_of_memory": out_of_memory,
                    "requested_resources": next(reversed(submissions(self._attempt.task)), {}),
                }
            )
        except OSError as error:  # a hiccup of the file system is no reason to lose the task
            log.warning("Could not write the heartbeat: %s", error)

    def _measure(self) -> dict[str, float]:
        """Percent of a core since the last beat, and gigabytes, for the worker and its descendants."""
        worker = psutil.Process()
        seconds = rss = vms = 0.0
        for process in (worker, *worker.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                memory = process.memory_info()
                rss, vms, seconds = rss + memory.rss, vms + memory.vms, seconds + sum(process.cpu_times()[:4])
        (then, earlier), now = self._last_cpu, time.monotonic()
        self._last_cpu = (now, seconds)
        percent = max(0.0, 100 * (seconds - earlier) / max(now - then, 1.0))
        return {"cpu": percent, "rss": rss / _GIGABYTE, "vms": vms / _GIGABYTE}
