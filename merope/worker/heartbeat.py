"""Keeps a running task's claim fresh and its `usage` file up to date."""

from __future__ import annotations

import contextlib
import logging
import os
import resource
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator

import psutil

from merope.workdir.attempts import Attempt
from merope.workdir.submit_log import submissions

log = logging.getLogger(__name__)

_FIRST_PAUSE_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 10
_GIGABYTE = 2**30


class Heartbeat:
    def __init__(self, attempt: Attempt, on_superseded: Callable[[], None]) -> None:
        self._attempt = attempt
        self._on_superseded = on_superseded
        self._user = os.environ.get("USER", str(os.getuid()))
        self._start = time.monotonic()
        self._last_cpu = (self._start, sum(os.times()[:4]))
        self._peak = {"cpu": 0.0, "rss": 0.0, "vms": 0.0}
        self._stopping = threading.Event()
        self._write_usage(self._measure(descendants=False))
        self._thread = threading.Thread(target=self._keep_beating, name="heartbeat", daemon=True)
        self._thread.start()

    @property
    def peak_memory_gb(self) -> float:
        return round(self._peak["rss"], 3)

    def stop(self, *, out_of_memory: bool) -> None:
        self._stopping.set()
        self._thread.join()
        self._write_usage(self._measure(descendants=False), out_of_memory)

    def _keep_beating(self) -> None:
        pause = _FIRST_PAUSE_SECONDS
        while not self._stopping.wait(pause):
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
            if self._attempt.next().exists():
                self._on_superseded()
            self._write_usage(self._measure(descendants=True))
            with _surviving_hiccups():
                self._attempt.renew(peak_memory_gb=self.peak_memory_gb)

    def _write_usage(self, current: dict[str, float], out_of_memory: bool = False) -> None:
        self._peak = {key: max(peak, current[key]) for key, peak in self._peak.items()}
        self._peak["rss"] = max(self._peak["rss"], _largest_process() / _GIGABYTE)
        if self._attempt.node:
            return  # the file is that of node 0
        with _surviving_hiccups():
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

    def _measure(self, *, descendants: bool) -> dict[str, float]:
        """Percent of a core since the last beat, and gigabytes, for the worker and its descendants."""
        worker = psutil.Process()
        seconds = rss = vms = 0.0
        for process in (worker, *(worker.children(recursive=True) if descendants else ())):
            with contextlib.suppress(psutil.Error):
                memory = process.memory_info()
                rss, vms, seconds = rss + memory.rss, vms + memory.vms, seconds + sum(process.cpu_times()[:4])
        (then, earlier), now = self._last_cpu, time.monotonic()
        self._last_cpu = (now, seconds)
        percent = max(0.0, 100 * (seconds - earlier) / max(now - then, 1.0))
        return {"cpu": percent, "rss": rss / _GIGABYTE, "vms": vms / _GIGABYTE}


def _largest_process() -> int:
    """Bytes that the worker or a child held at its peak, which may lie between two beats."""
    kilobytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    # The worker's own ru_maxrss is no use: it starts at that of the process that started it.
    with contextlib.suppress(OSError), open("/proc/self/status") as file:
        kilobytes = max(kilobytes, *(int(line.split()[1]) for line in file if line.startswith("VmHWM")), 0)
    return kilobytes * (1 if sys.platform == "darwin" else 1024)


@contextlib.contextmanager
def _surviving_hiccups() -> Iterator[None]:
    """Trouble with the file system is no reason to lose the task."""
    try:
        yield
    except OSError as error:
        log.warning("Could not write the heartbeat: %s", error)
