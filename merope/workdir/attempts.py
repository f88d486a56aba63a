"""The exclusive claim on a task, which makes sure that it never runs twice at once.

Each attempt at a task id has a numbered file. Whoever creates the next one may run. No file is ever removed, so there
is no lock to break: a process that finds attempt 3 dead races for number 4, and only one can win.
"""

from __future__ import annotations

import os
import socket
import time
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import psutil

from merope import files
from merope.engines.machine import split_devices
from merope.workdir import records
from merope.workdir.layout import TaskFiles
from merope.worker_call import ATTEMPT_VARIABLE

FORMAT_VERSION = 1

# A worker on another host counts as dead once it has not touched its file for this long.
LEASE_SECONDS = 100

Ending = Literal["finished", "paused", "failed", "interrupted"]  # a continuable task pauses


@dataclass(frozen=True, kw_only=True)
class Record:
    """The content of an attempt's file."""

    host: str
    pid: int
    process_start: float  # seconds after boot, which tells the worker from a later process with its pid
    session: int | None  # None where it is not the worker's own, as for one started in a shell
    gpus: list[str]
    started: float
    pid_namespace: str | None = None  # in a container, pids mean something else
    allocation: str | None = None  # its id in a cluster's queue
    restarts: int = 0  # how often the cluster had started that before
    ended: float | None = None
    ending: Ending | None = None  # None while it runs, and after a kill
    reason: str | None = None  # of a failure
    signal: int | None = None  # that stopped a command of the task
    cause: str | None = None  # of an interruption on a cluster
    peak_memory_gb: float | None = None
    changed_inputs: list[str] = field(default_factory=list)
    software: dict[str, Any] = field(default_factory=dict)

    @property
    def is_on_this_host(self) -> bool:
        """Whether this process can see the worker by its pid."""
        return self.host == socket.gethostname() and self.pid_namespace in (None, _pid_namespace())


@dataclass(frozen=True)
class Attempt:
    task: TaskFiles
    number: int  # 0 stands for none yet
    node: int = 0  # of a task on several nodes, each has a file. That of node 0 is the claim.

    @classmethod
    def latest(cls, task: TaskFiles, at_least: int = 0) -> Attempt:
        attempt = cls(task, at_least)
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
        name = f"attempt.{self.task.name}.{self.task.number}.{self.number}{f'.node{self.node}' if self.node else ''}"
        return os.path.join(self.task.job.records, f"{name}.json")

    @property
    def log(self) -> str:
        return f"{self.task.log}.{self.node}" if self.node else self.task.log

    def on_node(self, node: int) -> Attempt:
        return replace(self, node=node)

    def next(self) -> Attempt:
        return Attempt(self.task, self.number + 1)

    def previous(self) -> Attempt:
        return Attempt(self.task, self.number - 1)

    def exists(self) -> bool:
        return os.path.exists(self.path)

    def record(self) -> Record | None:
        return records.read_as(Record, self.path, FORMAT_VERSION) if self.number else None

    def live_record(self) -> Record | None:
        """The record, if the attempt's worker still runs."""
        record = self.record()
        if record is None or record.ended is not None:
            return None
        if not record.is_on_this_host:
            return record if time.time() - os.path.getmtime(self.path) < LEASE_SECONDS else None
        start = _process_start(record.pid)
        return record if start is not None and abs(start - record.process_start) < 1.5 else None

    def claim(self, **more: Any) -> bool:
        """Make this attempt the present process's. False if another was quicker."""
        record = Record(
            host=socket.gethostname(),
            pid=os.getpid(),
            process_start=_process_start(os.getpid()) or 0,
            session=os.getsid(0) if self == Attempt.assigned(self.task) else None,
            gpus=split_devices(os.environ.get("CUDA_VISIBLE_DEVICES", "")),
            started=time.time(),
            pid_namespace=_pid_namespace(),
            **more,
        )
        return records.create(self.path, FORMAT_VERSION, vars(record))

    def renew(self, **news: Any) -> None:
        """Extend the lease, and note what has become known."""
        if record := self.record():
            records.write(self.path, FORMAT_VERSION, vars(replace(record, **news)))

    def end(self, ending: Ending, **news: Any) -> None:
        self.renew(ended=time.time(), ending=ending, **news)


def running_as(task: TaskFiles) -> str | None:
    """The process that runs the task now, under either manager."""
    latest = Attempt.latest(task)
    if record := latest.live_record():
        return f"process {record.pid} on {record.host}"
    return None if task.is_finished() else sisyphus_worker(task, latest)


def sisyphus_worker(task: TaskFiles, latest: Attempt) -> str | None:
    """The worker of Sisyphus that still runs the task, if any. It makes no claim, and shows only by its usage file."""
    if not task.is_started():
        return None
    usage, ours = task.usage(), latest.record()
    host, pid = usage.get("host"), usage.get("pid")
    if not isinstance(pid, int) or (ours and (ours.host, ours.pid) == (host, pid)):
        return None
    if host == socket.gethostname():
        start = _process_start(pid)
        lives = start is not None and psutil.boot_time() + start < time.time() - task.usage_age() + 1.5
    else:
        lives = ours is None and task.usage_age() < LEASE_SECONDS
    return f"process {pid} on {host}" if lives else None


def _pid_namespace() -> str | None:
    return files.target_of("/proc/self/ns/pid")


def _process_start(pid: int) -> float | None:
    try:
        process = psutil.Process(pid)
        return None if process.status() == psutil.STATUS_ZOMBIE else process.create_time() - psutil.boot_time()
    except psutil.NoSuchProcess:
        return None
