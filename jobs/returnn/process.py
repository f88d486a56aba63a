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
_STOPPED_BY_SIGNAL = (128 + signal.SIGKILL, 128 + signal.SIGTERM)  # as a shell or a supervisor passes it on
_POLL_SECONDS = 0.2
_GRACE_SECONDS = 30
_TAIL_CHARACTERS = 1 << 20
_DECORATION = re.compile(r"\x1b\[[\d;]*m|^(?:\[(?:rank|default)\d+\]: ?)+", re.MULTILINE)
_EXCEPTION = re.compile(r"^(?:\w+\.)*_?[A-Z]\w*[a-z]\w*(?:: .*|:?)$", re.MULTILINE)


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
    if status < 0 or status in _STOPPED_BY_SIGNAL:
        print(f"The runtime was stopped by signal {-status if status < 0 else status - 128}.", flush=True)
        raise subprocess.CalledProcessError(INTERRUPTED, command.arguments)
    if status:
        raise ReturnnError(f"{last_error(output.tail)} (the runtime exited with status {status})")


def last_error(output: str) -> str:
    """The exception line of the last traceback, else the last line."""
    output = _DECORATION.sub("", output)
    _, traceback, rest = output.rpartition("Traceback (most recent call last):")
    if traceback and (match := _EXCEPTION.search(rest)):
        return match.group().strip()
    return output.strip().rpartition("\n")[2].strip() or "no output"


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
