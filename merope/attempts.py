"""The exclusive claim on a task, which makes sure that it never runs twice at once.

Each attempt at a task id has a numbered file. Whoever creates the next one may run. No file is ever removed, so there
is no lock to break: a process that finds attempt 3 dead races for number 4, and only one can win.
"""

from __future__ import annotations

import json
import os
import socket
import time
from dataclasses import asdict, dataclass, fields, replace

import psutil

from merope import files
from merope.engines.local import split_devices
from merope.errors import SetupError
from merope.job_directory import TaskFiles

# Holds the attempt's file name. It tells a worker which attempt it was started for, and marks its descendants.
ATTEMPT_VARIABLE = "MEROPE_ATTEMPT"

FORMAT_VERSION = 1

# A worker on another host counts as dead once it has not touched its file for this long.
LEASE_SECONDS = 100


@dataclass(frozen=True, kw_only=True)
class Record:
    """The content of an attempt's file."""

    version: int = FORMAT_VERSION
    host: str
    pid: int
    process_start: float  # seconds after boot, which tells the worker from a later process with its pid
    session: int | None  # None where it is not the worker's own, as for one started in a shell
    gpus: list[str]
    started: float
    ended: float | None = None

    @property
    def is_on_this_host(self) -> bool:
        return self.host == socket.gethostname()


@dataclass(frozen=True)
class Attempt:
    task: TaskFiles
    number: int  # 0 stands for none yet

    @classmethod
    def latest(cls, task: TaskFiles) -> Attempt:
        attempt = cls(task, 0)
        while attempt.next().exists():
            attempt = attempt.next()
        return attempt

    @classmethod
    def assigned(cls, task: TaskFiles) -> Attempt | None:
        """The attempt that a manager started this process for."""
        number = os.environ.get(ATTEMPT_VARIABLE, "").removesuffix(".json").rpartition(".")[2]
        if number.isdigit() and (attempt := cls(task, int(number))).path == os.environ[ATTEMPT_VARIABLE]:
            return attempt
        return None

    @property
    def path(self) -> str:
        return os.path.join(self.task.job.records, f"attempt.{self.task.name}.{self.task.number}.{self.number}.json")

    def next(self) -> Attempt:
        return Attempt(self.task, self.number + 1)

    def previous(self) -> Attempt:
        return Attempt(self.task, self.number - 1)

    def exists(self) -> bool:
        return os.path.exists(self.path)

    def record(self) -> Record | None:
        try:
            with open(self.path, encoding="utf-8") as file:
                stored = json.load(file)
        except (FileNotFoundError, ValueError):
            return None  # files appear whole, so a damaged one dates from before a power cut
        if stored["version"] > FORMAT_VERSION:
            raise SetupError(f"{self.path} was written by a newer Merope. Upgrade to use this work directory.")
        return Record(**{field.name: stored[field.name] for field in fields(Record)})

    def live_record(self) -> Record | None:
        """The record, if the attempt's worker still runs."""
        record = self.record()
        if record is None or record.ended is not None:
            return None
        if not record.is_on_this_host:
            return record if time.time() - os.path.getmtime(self.path) < LEASE_SECONDS else None
        start = _process_start(record.pid)
        return record if start is not None and abs(start - record.process_start) < 1.5 else None

    def claim(self) -> bool:
        """Make this attempt the present process's. False if another was quicker."""
        record = Record(
            host=socket.gethostname(),
            pid=os.getpid(),
            process_start=_process_start(os.getpid()) or 0,
            session=os.getsid(0) if self == Attempt.assigned(self.task) else None,
            gpus=split_devices(os.environ.get("CUDA_VISIBLE_DEVICES", "")),
            started=time.time(),
        )
        os.makedirs(self.task.job.records, exist_ok=True)
        return files.create(self.path, json.dumps(asdict(record)) + "\n")

    def renew(self) -> None:
        os.utime(self.path)

    def end(self) -> None:
        if record := self.record():
            files.replace(self.path, json.dumps(asdict(replace(record, ended=time.time()))) + "\n")


def _process_start(pid: int) -> float | None:
    try:
        process = psutil.Process(pid)
        return None if process.status() == psutil.STATUS_ZOMBIE else process.create_time() - psutil.boot_time()
    except psutil.NoSuchProcess:
        return None
