"""How a task has ended on one node."""

from __future__ import annotations

import signal
import subprocess
from dataclasses import dataclass

from merope.engines.queues import Cause
from merope.errors import summarize
from merope.workdir.attempts import Ending

KILLED = 128 + signal.SIGKILL


@dataclass(frozen=True)
class Verdict:
    ending: Ending
    reason: str | None = None  # of a failure
    signal: int | None = None  # that stopped a command of the task
    cause: str | None = None

    @property
    def is_orderly_stop(self) -> bool:
        """The task was asked to stop, so its other nodes may be saving their work."""
        return self.signal not in (None, signal.SIGKILL)


def verdict_on(error: BaseException, *, is_resumable: bool) -> Verdict:
    """The status 137 of a command means an interruption. Its error may add `signal` and `out_of_time`."""
    if isinstance(error, KeyboardInterrupt):
        return Verdict("interrupted", signal=signal.SIGINT)
    status = error.returncode if isinstance(error, subprocess.CalledProcessError) else None
    # Sisyphus knows only a shell's report of the kill. A task that cannot resume is better off with its tries.
    if status == KILLED or (status == -signal.SIGKILL and is_resumable):
        cause = Cause.TIME if getattr(error, "out_of_time", False) else None
        return Verdict("interrupted", signal=getattr(error, "signal", signal.SIGKILL), cause=cause)
    return Verdict("failed", summarize(error))
