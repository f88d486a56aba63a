"""A rank's supervisor has torchrun between it and `returnn_runtime.launch`, and torchrun passes on no exit status."""

import ctypes
import os
import signal
from pathlib import Path

NOTES_VARIABLE = "MEROPE_LAUNCHER_NOTES"
PASSED_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGUSR1, signal.SIGUSR2, signal.SIGTERM)

_PR_SET_PDEATHSIG = 1


def die_with_parent() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def begin_rank() -> None:
    if NOTES_VARIABLE in os.environ:
        die_with_parent()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, PASSED_SIGNALS)


def status_for_interruption(number: int) -> int:
    """Under the launcher it is 0, or torchrun would end the ranks that are still saving."""
    if not (notes := os.environ.get(NOTES_VARIABLE)) or not os.path.isdir(notes):
        return 128 + number
    Path(notes, str(number)).touch()
    return 0


def noted_signal(notes: str) -> int | None:
    return min(map(int, os.listdir(notes)), default=None)
