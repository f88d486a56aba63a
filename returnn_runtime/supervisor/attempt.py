"""One run of the trainer, as the supervisor sees it."""

import json
import os
import select
import signal
import subprocess
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from returnn_runtime.supervisor.link import LINK_VARIABLE, STACKS_SIGNAL, Failure
from returnn_runtime.supervisor.strays import adopt_strays, end_strays

_STOP_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)
FORWARDED_SIGNALS = (*_STOP_SIGNALS, signal.SIGUSR1, signal.SIGUSR2, signal.SIGTSTP)

_POLL_SECONDS, _LONGEST_POLL_SECONDS = 0.05, 1.0
_STACKS_SECONDS = 0.5
_LEAST_START_SECONDS = 60.0
_GRACES_WHILE_AT_WORK = 20


@dataclass
class Outcome:
    """What the trainer reported, and how it ended."""

    restart: bool | None = None
    """Whether its config asks for restarts. None if it did not get that far."""
    log_files: list[str] = field(default_factory=list)
    verbosity: int = 3
    hang_seconds: float | None = None
    has_stepped: bool = False
    is_saving: bool = False
    saved_step: int = 0
    is_complete: bool = False
    failure: Failure | None = None
    returncode: int = 0
    interrupted_by: int | None = None


def run_attempt(command: Sequence[str], signals: deque[int], grace_seconds: float) -> Outcome:
    """Run the trainer to its end, passing on what appears in `signals`. No process of it is left after."""
    adopt_strays()
    reports, reports_end = os.pipe()
    lifeline_end, lifeline = os.pipe()
    with open(reports, "rb", buffering=0) as pipe, open(lifeline, "wb"):
        try:
            trainer = subprocess.Popen(
                command,
                env={**os.environ, LINK_VARIABLE: f"{reports_end} {lifeline_end}"},
                pass_fds=(reports_end, lifeline_end),
                start_new_session=True,  # a group of its own that can still read the terminal, for debuggers
            )
        finally:
            os.close(reports_end)
            os.close(lifeline_end)
        try:
            watch = _Watch(trainer, pipe.fileno(), grace_seconds)
            watch.until_it_ends(signals)
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(trainer.pid, signal.SIGKILL)
            trainer.wait()
            end_strays()
    return watch.conclusion()


class _Watch:
    def __init__(self, trainer: subprocess.Popen[bytes], reports: int, grace_seconds: float) -> None:
        self._trainer, self._reports, self._grace_seconds = trainer, reports, grace_seconds
        self._outcome = Outcome()
        self._passed_on: list[int] = []
        self._unfinished, self._stacks = b"", b""
        self._has_hung = False
        # Counted in polls, so that a time in which the whole job was suspended does not count.
        self._silent_for = self._ending_for = 0.0

    def until_it_ends(self, signals: deque[int]) -> None:
        while self._trainer.poll() is None:
            started = time.monotonic()
            has_heard = self._listen(_POLL_SECONDS)
            self._count(min(time.monotonic() - started, _LONGEST_POLL_SECONDS), has_heard)
            while signals:
                self._passed_on.append(number := signals.popleft())
                _pass_on(self._trainer, number)
            if self._is_overdue():
                self._trainer.kill()
            elif self._silent_for > self._patience():
                self._end_hanging()
        while self._listen(0):
            pass
        self._passed_on += signals  # which may have killed the trainer just before they could be passed on

    def conclusion(self) -> Outcome:
        outcome = self._outcome
        outcome.returncode = self._trainer.returncode
        # A config may have a use for SIGUSR1 and SIGUSR2; they interrupt it only if it stops for them.
        stopping = (number for number in self._passed_on if number in _STOP_SIGNALS or number == -outcome.returncode)
        outcome.interrupted_by = outcome.interrupted_by or next(stopping, None)
        if self._has_hung:
            summary = f"The trainer hangs: it made no step for {self._patience():g} s."
            stacks = self._stacks.decode(errors="replace").strip() or "It did not say where."
            details = f'{stacks}\n{summary} If it was only slow, raise config["hang_timeout_seconds"].'
            outcome.failure = Failure(summary, details, identity="hang")
        return outcome

    def _listen(self, seconds: float) -> bool:
        if not select.select([self._reports], [], [], seconds)[0]:
            return False
        if not (chunk := os.read(self._reports, 1 << 16)):
            with suppress(subprocess.TimeoutExpired):  # the pipe is closed, so select no longer waits
                self._trainer.wait(seconds)
            return False
        *lines, self._unfinished = (self._unfinished + chunk).split(b"\n")
        for line in lines:
            try:
                facts = json.loads(line)
            except ValueError:
                self._stacks += line + b"\n"
            else:
                vars(self._outcome).update(
                    facts | ({"failure": Failure(**facts["failure"])} if "failure" in facts else {})
                )
        return True

    def _count(self, seconds: float, has_heard: bool) -> None:
        self._silent_for = 0.0 if has_heard else self._silent_for + seconds
        # After an exception, Python waits for the threads and processes that the user's code has started.
        has_stopped = self._outcome.failure or self._outcome.interrupted_by
        if has_stopped or any(number in _STOP_SIGNALS for number in self._passed_on):
            self._ending_for += seconds

    def _is_overdue(self) -> bool:
        """A trainer that is to end gets longer while it works towards an update, or saves."""
        is_at_work = self._outcome.is_saving or self._silent_for < self._grace_seconds
        return self._ending_for > self._grace_seconds * (_GRACES_WHILE_AT_WORK if is_at_work else 1)

    def _patience(self) -> float:
        outcome = self._outcome
        if not outcome.hang_seconds:
            return float("inf")
        return outcome.hang_seconds if outcome.has_stepped else max(outcome.hang_seconds, _LEAST_START_SECONDS)

    def _end_hanging(self) -> None:
        self._has_hung, self._stacks = True, b""
        os.killpg(self._trainer.pid, STACKS_SIGNAL)  # its data workers answer too, on stderr
        until = time.monotonic() + _STACKS_SECONDS
        while time.monotonic() < until:
            self._listen(_POLL_SECONDS)
        self._trainer.kill()
        self._trainer.wait()


def _pass_on(trainer: subprocess.Popen[bytes], number: int) -> None:
    if number != signal.SIGTSTP:
        trainer.send_signal(number)
        return
    # Ctrl-Z: both pause until the shell continues the supervisor.
    trainer.send_signal(signal.SIGSTOP)
    signal.raise_signal(signal.SIGSTOP)
    trainer.send_signal(signal.SIGCONT)
