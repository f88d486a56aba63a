"""Ends what a killed worker left running, before its task is tried again."""

from __future__ import annotations

import contextlib
import time

import psutil

from merope.attempts import ATTEMPT_VARIABLE, Attempt
from merope.errors import SetupError

_PATIENCE_SECONDS = 30


def end_leftovers(attempt: Attempt) -> None:
    """Kill the processes on this host that descend from `attempt`, also those that left its session."""
    if attempt.number == 0:
        return
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while leftovers := _descendants(attempt):
        if time.monotonic() > deadline:
            pids = ", ".join(str(process.pid) for process in leftovers)
            raise SetupError(f"Processes of the last attempt do not end (pid {pids}). Try again once they are gone.")
        for process in leftovers:
            with contextlib.suppress(psutil.Error):
                process.kill()
        time.sleep(0.02)


def _descendants(attempt: Attempt) -> set[psutil.Process]:
    found: set[psutil.Process] = set()
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.environ().get(ATTEMPT_VARIABLE) == attempt.path:
                found.update([process, *process.children(recursive=True)])
    return found
