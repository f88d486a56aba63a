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
from typing import Any

from returnn_runtime.supervisor.link import LINK_VARIABLE, Failure

_STOP_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)
FORWARDED_SIGNALS = (*_STOP_SIGNALS, signal.SIGUSR1, signal.SIGUSR2, signal.SIGTSTP)

_POLL_SECONDS = 0.05


@dataclass
class Outcome:
    """What the trainer reported, and how it ended."""

    restart: bool | None = None
    """Whether its config asks for restarts. None if it did not get that far."""
    log_files: list[str] = field(default_factory=list)
    verbosity: int = 3
    saved_epoch: int = 0
    is_complete: bool = False
    failure: Failure | None = None
    returncode: int = 0
    interrupted_by: int | None = None


def run_attempt(command: Sequence[str], signals: deque[int], grace_seconds: float) -> Outcome:
    """Run the trainer to its end, passing on what appears in `signals`. None of its process group is left after."""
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
            facts, passed_on = _watch(trainer, pipe.fileno(), signals, grace_seconds)
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(trainer.pid, signal.SIGKILL)
            trainer.wait()
    failure = facts.pop("failure", None)
    outcome = Outcome(**facts, failure=failure and Failure(**failure), returncode=trainer.returncode)
    # The trainer may have a use for SIGUSR1 and SIGUSR2; they interrupt it only if it dies of them.
    outcome.interrupted_by = next((n for n in passed_on if n in _STOP_SIGNALS or n == -trainer.returncode), None)
    return outcome


def _watch(
    trainer: subprocess.Popen[bytes], reports: int, signals: deque[int], grace_seconds: float
) -> tuple[dict[str, Any], list[int]]:
    facts: dict[str, Any] = {}
    unfinished, passed_on, deadline = b"", [], float("inf")
    while True:
        has_ended = trainer.poll() is not None
        if select.select([reports], [], [], 0 if has_ended else _POLL_SECONDS)[0]:
            if chunk := os.read(reports, 1 << 16):
                *lines, unfinished = (unfinished + chunk).split(b"\n")
                for line in lines:
                    facts |= json.loads(line)
                continue
            with suppress(subprocess.TimeoutExpired):  # the pipe is closed, so select no longer waits
                trainer.wait(_POLL_SECONDS)
        while signals:
            passed_on.append(number := signals.popleft())
            _pass_on(trainer, number)
        if has_ended:
            return facts, passed_on
        # After an exception, Python waits for the threads and processes that the user's code has started.
        if "failure" in facts or any(number in _STOP_SIGNALS for number in passed_on):
            deadline = min(deadline, time.monotonic() + grace_seconds)
        if time.monotonic() > deadline:
            trainer.kill()


def _pass_on(trainer: subprocess.Popen[bytes], number: int) -> None:
    if number != signal.SIGTSTP:
        trainer.send_signal(number)
        return
    # Ctrl-Z: both pause until the shell continues the supervisor.
    trainer.send_signal(signal.SIGSTOP)
    signal.raise_signal(signal.SIGSTOP)
    trainer.send_signal(signal.SIGCONT)
