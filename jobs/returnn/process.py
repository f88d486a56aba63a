"""Run the runtime as a child process, and turn the way it ended into an exception."""

from __future__ import annotations

import codecs
import contextlib
import math
import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from typing import IO

from jobs.returnn.launch import Command

__all__ = ["ReturnnError"]

INTERRUPTED = 137  # the status that makes a manager resume a task instead of failing it
_STOP_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGKILL, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)
# A shell or the bundled supervisor passes a signal on as 128 + n, RETURNN's process manager as -n modulo 256.
_SIGNAL_BY_STATUS = {status: int(number) for number in _STOP_SIGNALS for status in (128 + number, 256 - number)}
_POLL_SECONDS = 0.2
_GRACE_SECONDS = 40  # longer than the bundled supervisor gives its trainer
_SAVING_SECONDS = 660  # the same, for a trainer that is saving
_WARNING_VARIABLE = "MEROPE_WARNING_SIGNAL"  # the signal by which a cluster's engine has the time limit announced
_TAIL_CHARACTERS = 1 << 20
_DECORATION = re.compile(r"\x1b\[[\d;]*m|^(?:\[(?:rank|default)\d+\]: ?)+", re.MULTILINE)
_EXCEPTION_LINE = re.compile(r"(?:\w+\.)*(?P<name>_?[A-Z]\w*)(?::.*)?")


class ReturnnError(RuntimeError):
    """The runtime failed, or ended without what it was to produce."""


class _Interruption(subprocess.CalledProcessError):
    """Either manager resumes a task that raises this. Merope also reads why it was stopped."""

    def __init__(self, command: Command, number: int, *, out_of_time: bool) -> None:
        super().__init__(INTERRUPTED, command.arguments)
        self.signal = number
        self.out_of_time = out_of_time


def run_runtime(command: Command, cwd: str | None = None) -> None:
    """Run to the end, with the output going to the task's log.

    SIGTERM is passed on and the runtime is waited for. So is a cluster's warning, if the command can use it.
    """
    print("Running", shlex.join(command.arguments), flush=True)
    environment = {"PYTHONUNBUFFERED": "1", **os.environ, **command.environment}
    # A file, not a pipe: a runtime that saves its state on a signal can go on writing after this process has died,
    # and a stray grandchild cannot keep this one waiting.
    stops = _Stops(takes_warning=command.takes_warning)
    with tempfile.TemporaryFile("a+b") as file, stops.caught():
        output = _Relay(file)
        process = subprocess.Popen(
            command.arguments, cwd=cwd, env=environment, stdin=subprocess.DEVNULL, stdout=file, stderr=file
        )
        try:
            while not _ends_within(process, _POLL_SECONDS) and not stops.is_overdue():
                stops.pass_on(process)
                output.pass_on()
        finally:
            process.terminate()  # does nothing to one that has ended
            if not _ends_within(process, _GRACE_SECONDS):
                process.kill()
                process.wait()
            output.pass_on()
    status = process.returncode
    # A launcher may answer a signal with any status. Only after a mere warning is success to be believed.
    asked = signal.SIGTERM if signal.SIGTERM in stops.received else signal.SIGUSR1 if stops.received and status else 0
    if number := asked or (-status if status < 0 else _SIGNAL_BY_STATUS.get(status)):
        why = "for the time limit" if stops.is_warned else f"by signal {number}"
        print(f"The runtime was stopped {why}.", flush=True)
        raise _Interruption(command, int(number), out_of_time=stops.is_warned)
    if status:
        raise ReturnnError(f"{last_error(output.tail)} (the runtime exited with status {status})")


def last_error(output: str) -> str:
    """The last line that reports an exception, with or without a traceback before it, else the last line."""
    lines = _DECORATION.sub("", output).strip().splitlines() or ["no output"]
    found, in_traceback = lines[-1], False
    for line in lines:
        if line.startswith("Traceback (most recent call last)"):
            in_traceback = True
        elif match := _EXCEPTION_LINE.fullmatch(line):
            # torchrun's own exception says only that a rank failed.
            if (in_traceback or match["name"].endswith("Error")) and match["name"] != "ChildFailedError":
                found = line
            in_traceback = False
    return found.strip()


def _ends_within(process: subprocess.Popen[bytes], seconds: float) -> bool:
    try:
        process.wait(seconds)
    except subprocess.TimeoutExpired:
        return False
    return True


class _Stops:
    """The signals that ask this process to stop while the runtime runs."""

    def __init__(self, *, takes_warning: bool) -> None:
        self.received: list[int] = []
        self._passed_on = 0
        self._deadline = math.inf
        self._patience = _SAVING_SECONDS if takes_warning else 0
        self._warning = int(os.environ.get(_WARNING_VARIABLE) or 0)
        self._meanings: dict[int, int] = {signal.SIGTERM: signal.SIGTERM}
        if takes_warning:
            self._meanings |= dict.fromkeys(filter(None, (signal.SIGUSR1, self._warning)), signal.SIGUSR1)

    @property
    def is_warned(self) -> bool:
        return self._warning in self.received

    @contextlib.contextmanager
    def caught(self) -> Iterator[None]:
        with contextlib.ExitStack() as handlers:
            for number in self._meanings if threading.current_thread() is threading.main_thread() else ():
                former = signal.signal(number, lambda received, _: self.received.append(received))
                handlers.callback(signal.signal, number, former)
            yield

    def pass_on(self, process: subprocess.Popen[bytes]) -> None:
        for number in self.received[self._passed_on :]:
            self._passed_on += 1
            process.send_signal(self._meanings[number])
            if number == signal.SIGTERM:
                self._deadline = min(self._deadline, time.monotonic() + self._patience)

    def is_overdue(self) -> bool:
        return time.monotonic() > self._deadline


class _Relay:
    """Copies what is appended to a file to standard output, and keeps the end of it."""

    def __init__(self, file: IO[bytes]) -> None:
        self.tail = ""
        self._file = file
        self._offset = 0
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")

    def pass_on(self) -> None:
        end = os.fstat(self._file.fileno()).st_size
        while chunk := os.pread(self._file.fileno(), min(end - self._offset, _TAIL_CHARACTERS), self._offset):
            self._offset += len(chunk)
            text = self._decoder.decode(chunk)
            self.tail = (self.tail + text)[-_TAIL_CHARACTERS:]
            encoding = sys.stdout.encoding or "utf-8"
            print(text.encode(encoding, "backslashreplace").decode(encoding), end="", flush=True)
