"""The start of a worker, whose life only its parent decides on."""

import fcntl
import io
import os
import signal
import socket
import subprocess
import sys

PARENTS_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)
"""A terminal and Slurm send these to every process of a job. The trainer may still need data after them."""

_THREAD_LIMITS = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


def spawn(connection: socket.socket) -> tuple[subprocess.Popen[bytes], io.FileIO]:
    """A worker at `connection`, and its lifeline: once that is closed, Linux kills it, even in native code."""
    its_end, own_end = map(io.FileIO, os.pipe(), "rw")
    # The worker inherits the mask, and lifts it once it ignores these signals.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, PARENTS_SIGNALS)
    with its_end:
        try:
            process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", __package__, str(connection.fileno())],
                env={**os.environ, **_THREAD_LIMITS, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                stdin=subprocess.DEVNULL,
                pass_fds=[connection.fileno(), its_end.fileno()],
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        if sys.platform == "linux":
            fcntl.fcntl(its_end, fcntl.F_SETOWN, process.pid)
            fcntl.fcntl(its_end, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(its_end, fcntl.F_SETFL, os.O_ASYNC)
    return process, own_end


def leave_signals_to_parent() -> None:
    for number in PARENTS_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, PARENTS_SIGNALS)
