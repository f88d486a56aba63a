"""The trainer's end of its link to the supervisor: a pipe for reports, and a lifeline."""

import json
import os
import subprocess
import traceback
from dataclasses import asdict, dataclass
from typing import Any, Self

from returnn_runtime.errors import DataError, UserError

LINK_VARIABLE = "MEROPE_SUPERVISOR_LINK"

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

    @classmethod
    def of(cls, error: BaseException) -> Self:
        summary = f"{type(error).__name__}: {error}"
        is_final = isinstance(error, UserError)
        details = summary if is_final and not error.__cause__ else "".join(traceback.format_exception(error)).rstrip()
        # By place, not by message: messages hold addresses and sizes that differ each time.
        places = [f"{frame.filename}:{frame.lineno}" for frame in traceback.extract_tb(error.__traceback__)]
        identity = " ".join([type(error).__name__, *places[-1:]])
        return cls(summary.splitlines()[0], details, identity, is_final, isinstance(error, DataError))


class Link:
    """Reports to the supervisor, if there is one."""

    def __init__(self, reports: int | None = None) -> None:
        self._reports = reports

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
        return cls(reports)

    def configured(self, *, restart: bool, log_files: list[str], verbosity: int) -> None:
        self._send(restart=restart, log_files=[os.path.abspath(file) for file in log_files], verbosity=verbosity)

    def saved(self, epoch: int) -> None:
        self._send(saved_epoch=epoch)

    def failed(self, failure: Failure) -> None:
        self._send(failure=asdict(failure))

    def completed(self) -> None:
        self._send(is_complete=True)

    def _send(self, **facts: Any) -> None:
        if self._reports is not None:
            with open(self._reports, "w", closefd=False) as pipe:
                pipe.write(json.dumps(facts) + "\n")
