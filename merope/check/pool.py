"""Runs trials side by side, each in a process group and a temporary folder that do not outlast it."""

from __future__ import annotations

import contextlib
import os
import pickle
import signal
import sys
import tempfile
import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path

import psutil

from merope.check.result import Result, Verdict
from merope.check.trial import last_output, try_job
from merope.job import Job

_POLL_SECONDS = 0.01
_LAST_WORDS_SECONDS = 0.5  # between SIGTERM and SIGKILL, for a stack dump


def try_jobs(jobs: Iterable[Job], *, parallel: int, time_limit: float) -> Generator[tuple[Job, Result], None, None]:
    """The results as they come. Closing the generator ends all that still runs."""
    waiting = deque(jobs)
    running: list[_Trial] = []
    try:
        while waiting or running:
            while waiting and len(running) < parallel:
                with _undisturbed():
                    running.append(_Trial(waiting.popleft(), time_limit))
            time.sleep(_POLL_SECONDS)
            for trial in [trial for trial in running if trial.has_ended() or trial.is_late()]:
                with _undisturbed():
                    running.remove(trial)
                    result = trial.conclude()
                yield trial.job, result
    finally:
        with _undisturbed():
            for trial in running:
                trial.conclude()


class _Trial:
    def __init__(self, job: Job, time_limit: float) -> None:
        self.job = job
        self._time_limit, self._started = time_limit, time.monotonic()
        self._temporary = tempfile.TemporaryDirectory(prefix="merope-check-", ignore_cleanup_errors=True)
        self._folder, parent = Path(self._temporary.name).resolve(), os.getpid()
        sys.stdout.flush()
        self._pid = os.fork()
        if not self._pid:
            try_job(job, self._folder, parent)

    def has_ended(self) -> bool:
        # Left a zombie, so that its number cannot go to a stranger before its group is killed.
        return os.waitid(os.P_PID, self._pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None

    def is_late(self) -> bool:
        return time.monotonic() - self._started > self._time_limit

    def conclude(self) -> Result:
        is_cut_short = self.is_late() and not self.has_ended()
        with self._temporary:
            status = self._kill(allow_last_words=is_cut_short)
            if (file := self._folder / "result").exists() and not is_cut_short:
                result: Result = pickle.loads(file.read_bytes())
                return result
            if is_cut_short:
                error = f"It did not end within {self._time_limit:g} s. If it is only slow, raise --time-limit."
            else:
                error = f"Its process ended with status {status} before it was through."
            return Result(Verdict.FAILED, error, output=last_output(self._folder))

    def _kill(self, *, allow_last_words: bool) -> int:
        trial = psutil.Process(self._pid)
        members = [trial, *trial.children(recursive=True)]  # some may have left the group
        if allow_last_words:
            self._signal_group(signal.SIGTERM)
            time.sleep(_LAST_WORDS_SECONDS)
        self._signal_group(signal.SIGKILL)
        for process in members:
            with contextlib.suppress(psutil.Error):
                process.kill()
        return os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])

    def _signal_group(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._pid, number)


@contextlib.contextmanager
def _undisturbed() -> Iterator[None]:
    """Ctrl-C has to wait, or it could fall between starting a process and noting it."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGHUP, signal.SIGINT, signal.SIGTERM))
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
