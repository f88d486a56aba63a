"""Ends what a failed or killed task left running, so that it cannot write beside the next attempt."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterable

import psutil

from merope.errors import SetupError
from merope.workdir.attempts import Attempt
from merope.worker_call import ATTEMPT_VARIABLE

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
        _kill(leftovers)
        time.sleep(0.02)


def end_own_descendants() -> None:
    _kill(psutil.Process().children(recursive=True))


def _kill(processes: Iterable[psutil.Process]) -> None:
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.kill()


def _descendants(attempt: Attempt) -> set[psutil.Process]:
    record = attempt.record()
    session = record.session if record and record.is_on_this_host else None
    found: set[psutil.Process] = set()
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            # A child can drop the variable or leave the session, but hardly does both. A session's number may have
            # gone to a stranger since, so that alone is no proof.
            if process.environ().get(ATTEMPT_VARIABLE) == attempt.path or (
                os.getsid(process.pid) == session != os.getsid(0) and _works_in(process, attempt.task.job.path)
            ):
                found.update([process, *process.children(recursive=True)])
    return found


def _works_in(process: psutil.Process, directory: str) -> bool:
    places = [process.cwd(), *(file.path for file in process.open_files())]
    return any(place.startswith(os.path.realpath(directory) + os.sep) for place in places)
