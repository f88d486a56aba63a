"""The trainer's end of its link to the supervisor: a pipe for reports, and a lifeline."""

import faulthandler
import json
import os
import signal
import subprocess
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any, Self

from returnn_runtime.errors import DataError, PeerFailure, UserError
from returnn_runtime.upstream import hint_at_missing_name

LINK_VARIABLE = "MEROPE_SUPERVISOR_LINK"
STACKS_SIGNAL = signal.SIGURG  # does nothing to a process that has not asked for it

_BEAT_SECONDS = 0.25

# The lifeline closes when the supervisor dies, however it dies. A process waits for that, not a thread, since the
# trainer may be stuck in native code; it then kills the trainer's whole process group, itself included.
_GUARD = "trap '' HUP INT QUIT TERM USR1 USR2; read _; kill -s KILL 0"


@dataclass(frozen=True)
class Failure:
    """Why a trainer ended. Two failures with one `identity` are the same failure."""

    summary: str
    details: str
    identity: str
    is_final: bool = False
    """Whether another try cannot help."""
    is_about_data: bool = False
    is_a_peer_s: bool = False

    @classmethod
    def of(cls, error: BaseException) -> Self:
        if isinstance(error, PeerFailure):  # in few words, so that the cause stands out in the log
            return cls(str(error), str(error), identity="peer", is_a_peer_s=True)
        summary = f"{type(error).__name__}: {error}"
        is_final = isinstance(error, UserError)
        details = summary if is_final and not error.__cause__ else "".join(traceback.format_exception(error)).rstrip()
        if hint := hint_at_missing_name(error):
            details += f"\n{hint}"
        # By place, not by message: messages hold addresses and sizes that differ each time.
        places = [f"{frame.filename}:{frame.lineno}" for frame in traceback.extract_tb(error.__traceback__)]
        identity = " ".join([type(error).__name__, *places[-1:]])
        return cls(summary.splitlines()[0], details, identity, is_final, isinstance(error, DataError))


class Link:
    """Reports to the supervisor, if there is one."""

    def __init__(self, reports: int | None = None) -> None:
        self._reports, self._next_beat = reports, 0.0

    @classmethod
    def inherited(cls) -> Self | None:
        """The link that the supervisor passed to this process, if it is a trainer. From now on it dies with it."""
        if LINK_VARIABLE not in os.environ:
            return None
        reports, lifeline = map(int, os.environ.pop(LINK_VARIABLE).split())
        os.set_inheritable(reports, False)
        # Through a shell that exits at once, so that the guard is no child for the trainer's own code to find.
        script = f"exec 3<&0; ({_GUARD}) <&3 &"
        quiet = subprocess.DEVNULL
        subprocess.run(["/bin/sh", "-c", script], stdin=lifeline, stdout=quiet, stderr=quiet, check=True)
        os.close(lifeline)
        faulthandler.register(STACKS_SIGNAL, reports)  # works even where native code holds the GIL
        return cls(reports)

    def configured(
        self, *, restart: bool, log_files: list[str], verbosity: int, hang_seconds: float | None = None
    ) -> None:
        """Without a `beat` for `hang_seconds`, the trainer is taken to hang."""
        files = [os.path.abspath(file) for file in log_files]
        self._send(restart=restart, log_files=files, verbosity=verbosity, hang_seconds=hang_seconds)

    def beat(self) -> None:
        """Cheap enough for each step."""
        if (now := time.monotonic()) >= self._next_beat:
            self._next_beat = now + _BEAT_SECONDS
            self._send(has_stepped=True)

    @contextmanager
    def saving(self) -> Iterator[None]:
        self._send(is_saving=True)
        try:
            yield
        finally:
            self._send(is_saving=False)

    def saved(self, step: int) -> None:
        """A new trainer would begin at `step`."""
        self._send(saved_step=step)

    def interrupted(self, number: int) -> None:
        self._send(interrupted_by=number)

    def failed(self, failure: Failure) -> None:
        self._send(failure=asdict(failure))

    def completed(self) -> None:
        self._send(is_complete=True)

    def _send(self, **facts: Any) -> None:
        if self._reports is not None:
            with open(self._reports, "w", closefd=False) as pipe:
                pipe.write(json.dumps(facts) + "\n")
