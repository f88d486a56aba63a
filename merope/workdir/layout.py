"""Where things are in `work/<job id>/`. The layout is Sisyphus's, so that either manager can continue the other."""

from __future__ import annotations

import functools
import glob
import os
import pprint
import re
import time
from dataclasses import dataclass
from typing import Any

from merope import files
from merope.literals import parse_literal

ARCHIVE = "finished.tar.gz"

_LACK = "The job ended without writing"
_CANCELLED = "Cancelled with `merope cancel`.\n"
_EXCEPTION = re.compile(r"^(?:\x1b\[[0-9;]*m)?([\w.]*(?:Error|Exception)\b.*)", re.MULTILINE)
_TRACE_OF_WORKER = re.compile(r"(?:log\.|error\.|engine/)(\w+)\.(\d+)(?:\.log)?")


def records_of(work_dir: str) -> str:
    """The folder of Merope's own files, by a name that is the same for all setups that link to this work directory."""
    return os.path.join(os.path.realpath(work_dir), ".merope")


@dataclass(unsafe_hash=True)  # a frozen one is slow to make, and one is made for each look at a job
class JobDirectory:
    work_dir: str
    name: str

    @property
    def path(self) -> str:
        return f"{self.work_dir.rstrip('/')}/{self.name}"

    @functools.cached_property
    def records(self) -> str:
        """Merope's own files on this job. They lie outside its directory, which the clean-up archives."""
        return f"{records_of(self.work_dir)}/jobs/{self.name}"

    def __truediv__(self, name: str) -> str:
        return f"{self.path}/{name}"

    def is_finished(self) -> bool:
        # In this order, as the clean-up writes the archive before it removes the marker.
        path = self.path
        return os.access(f"{path}/finished", os.F_OK) or os.access(f"{path}/{ARCHIVE}", os.F_OK)

    def mark_finished(self) -> bool:
        """Of several managers, one gets True."""
        return files.create(self / "finished", "")

    def is_begun(self) -> bool:
        """Outputs count too: a job may have taken some along from its earlier directory."""
        if self.is_finished() or self.started_tasks():
            return True
        return any(names for _, _, names in os.walk(self / "output"))

    def is_held(self) -> bool:
        return os.path.exists(self / "hold")

    def mark_cancelled(self) -> None:
        """A kind of hold, which Sisyphus respects too."""
        files.replace(self / "hold", _CANCELLED)

    def is_cancelled(self) -> bool:
        return files.holds(self / "hold", _CANCELLED)

    def started_tasks(self) -> list[TaskFiles]:
        """Each task id for which a worker was started."""
        names = glob.glob("*", root_dir=self.path) + glob.glob("engine/*", root_dir=self.path)
        found = {(match[1], int(match[2])) for name in names if (match := _TRACE_OF_WORKER.fullmatch(name))}
        return [TaskFiles(self, name, number) for name, number in sorted(found)]


@dataclass(frozen=True)
class TaskFiles:
    """The files of one task id, which is the work of one worker."""

    job: JobDirectory
    name: str
    number: int

    @property
    def log(self) -> str:
        return self._file("log")

    @property
    def engine_log(self) -> str:
        return str(self.number).join(self.engine_log_around_number)

    @property
    def engine_log_around_number(self) -> tuple[str, str]:
        return self.job / f"engine/{self.name}.", ".log"

    @property
    def submit_log(self) -> str:
        return self.job / f"submit_log.{self.name}"

    def marker(self, *, of_failure: bool) -> str:
        return self._file("error" if of_failure else "finished")

    def is_started(self) -> bool:
        return os.path.exists(self.log)

    def is_finished(self) -> bool:
        return os.path.exists(self._file("finished"))

    def mark_finished(self) -> None:
        files.replace(self._file("finished"), "")
        files.remove(self._file("error"))

    def has_failed(self) -> bool:
        return os.path.exists(self._file("error"))

    def mark_failed(self, reason: str) -> None:
        files.replace(self._file("error"), reason + "\n")
        files.remove(self._file("finished"))

    def mark_lacking(self, outputs: list[str]) -> None:
        """A failure that a manager can take back: the task itself went well."""
        self.mark_failed(f"{_LACK} {', '.join(outputs[:10])}{' and more' if outputs[10:] else ''}.")

    def lacks_outputs(self) -> bool:
        return files.tail(self._file("error"), 1).startswith(_LACK)

    def failure(self) -> str:
        """Why it failed. Sisyphus leaves the marker empty; then the end of the log has to tell."""
        if noted := files.tail(self._file("error"), 30):
            return noted
        # More than one, as a failed command's own error comes before that of the task which called it.
        exceptions = list(dict.fromkeys(_EXCEPTION.findall(files.tail(self.log, 300))))
        return "\n".join(exceptions[-3:]) or files.tail(self.log, 10) or "It failed and left no message."

    def earlier_failures(self) -> int:
        count = 0
        while os.path.exists(self._error_log(count + 1)):
            count += 1
        return count

    def begin_next_try(self) -> None:
        """Turn the failure into an earlier one."""
        # Tries are counted by these files, so the marker stands in for a log that was never opened.
        files.set_aside(self.log if self.is_started() else self._file("error"), self._error_log)
        files.remove(self._file("error"))

    def forget_attempts(self) -> None:
        """Set aside all that counts against the task's tries and retries."""
        logs = [self._error_log(number + 1) for number in range(self.earlier_failures())]
        for path in filter(os.path.exists, [*logs, self.log]):
            files.set_aside(path, lambda number: f"{self.log}.old.{number:02}")
        if os.path.exists(self.submit_log):
            files.set_aside(self.submit_log, lambda number: f"{self.submit_log}.old.{number:02}")
        files.remove(self._file("finished"))
        files.remove(self._file("error"))

    def usage_age(self) -> float:
        """Seconds since a worker last wrote its usage."""
        return time.time() - os.path.getmtime(self._file("usage"))

    def usage(self) -> dict[str, Any]:
        try:
            with open(self._file("usage"), encoding="utf-8") as file:
                return dict(parse_literal(file.read()))
        except (FileNotFoundError, ValueError):
            return {}  # Sisyphus writes it in place, so a kill can leave it cut short

    def write_usage(self, usage: dict[str, Any]) -> None:
        files.replace(self._file("usage"), pprint.pformat(usage) + "\n")

    def _file(self, kind: str) -> str:
        return self.job / f"{kind}.{self.name}.{self.number}"

    def _error_log(self, number: int) -> str:
        return f"{self.log}.error.{number:02}"
