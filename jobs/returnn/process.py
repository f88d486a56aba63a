"""Run the runtime as a child process, and turn the way it ended into an exception."""

from __future__ import annotations

import codecs
import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
from typing import IO

from jobs.returnn.launch import Command

__all__ = ["ReturnnError"]

INTERRUPTED = 137  # the status that makes a manager resume a task instead of failing it
_STOP_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGKILL, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)
# A shell or the bundled supervisor passes a signal on as 128 + n, RETURNN's process manager as -n modulo 256.
_SIGNAL_BY_STATUS = {status: int(number) for number in _STOP_SIGNALS for status in (128 + number, 256 - number)}
_POLL_SECONDS = 0.2
_GRACE_SECONDS = 40  # longer than the bundled supervisor gives its trainer
_TAIL_CHARACTERS = 1 << 20
_DECORATION = re.compile(r"\x1b\[[\d;]*m|^(?:\[(?:rank|default)\d+\]: ?)+", re.MULTILINE)
_EXCEPTION_LINE = re.compile(r"(?:\w+\.)*(?P<name>_?[A-Z]\w*)(?::.*)?")


class ReturnnError(RuntimeError):
    """The runtime failed, or ended without what it was to produce."""


def run_runtime(command: Command, cwd: str | None = None) -> None:
    """Run to the end, with the output going to the task's log."""
    print("Running", shlex.join(command.arguments), flush=True)
    environment = {"PYTHONUNBUFFERED": "1", **os.environ, **command.environment}
    # A file, not a pipe: a runtime that saves its state on a signal can go on writing after this process has died,
    # and a stray grandchild cannot keep this one waiting.
    with tempfile.TemporaryFile("a+b") as file:
        output = _Relay(file)
        process = subprocess.Popen(
            command.arguments, cwd=cwd, env=environment, stdin=subprocess.DEVNULL, stdout=file, stderr=file
        )
        try:
            while not _ends_within(process, _POLL_SECONDS):
                output.pass_on()
        finally:
            process.terminate()  # does nothing to one that has ended
            if not _ends_within(process, _GRACE_SECONDS):
                process.kill()
                process.wait()
            output.pass_on()
    status = process.returncode
    if number := -status if status < 0 else _SIGNAL_BY_STATUS.get(status):
        print(f"The runtime was stopped by signal {number}.", flush=True)
        raise subprocess.CalledProcessError(INTERRUPTED, command.arguments)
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
