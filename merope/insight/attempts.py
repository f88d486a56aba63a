"""Each start of a worker for a job, and how it ended."""

from __future__ import annotations

import glob
import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from merope.insight.logs import opened_log
from merope.workdir.attempts import Attempt, Record, running_as
from merope.workdir.layout import JobDirectory, TaskFiles

_FILE = re.compile(r"attempt\.(\w+)\.(\d+)\.(\d+)\.json")
_LOG = re.compile(r"log\.(\w+)\.(\d+)")
_START = re.compile(rb"Task \w+\.\d+ of .* on (\S+), pid (\d+)$")
_RESTART = re.compile(rb"Restarting [\w ]+\. Cause: (.*)")


@dataclass(frozen=True, kw_only=True)
class Run:
    task: str
    ending: str
    cause: str | None = None
    host: str | None = None
    allocation: str | None = None
    started: float | None = None
    seconds: float | None = None
    peak_memory_gb: float | None = None
    restarts: list[str] = field(default_factory=list)  # the cause of each that the task has made within itself
    software: dict[str, Any] = field(default_factory=dict)


def runs_of(job: JobDirectory, logs: list[str]) -> list[Run]:
    """Oldest first, with those from before the directory was set aside. Of Sisyphus's, only the logs tell."""
    names = filter(None, map(_FILE.fullmatch, glob.glob("attempt.*.json", root_dir=job.records)))
    attempts = [Attempt(TaskFiles(job, match[1], int(match[2])), int(match[3])) for match in names]
    restarts = _restarts(job, logs) if attempts else {}
    runs = [_run(each, record, restarts) for each in attempts if (record := each.record())]
    logged = (TaskFiles(job, match[1], int(match[2])) for match in map(_LOG.fullmatch, logs) if match)
    ours = {attempt.task for attempt in attempts}
    return [_unrecorded(task) for task in logged if task not in ours] + sorted(runs, key=lambda run: run.started or 0)


def _run(attempt: Attempt, record: Record, restarts: dict[tuple[str, int], list[str]]) -> Run:
    signal = f"the signal {record.signal}" if record.signal else None
    return Run(
        task=f"{attempt.task.name}.{attempt.task.number}",
        ending=record.ending or ("running" if attempt.live_record() else "killed"),
        cause=record.reason or record.cause or signal,
        host=record.host,
        allocation=record.allocation,
        started=record.started,
        seconds=record.ended - record.started if record.ended else None,
        peak_memory_gb=record.peak_memory_gb,
        restarts=restarts.get((record.host, record.pid), []),
        software=record.software,
    )


def _unrecorded(task: TaskFiles) -> Run:
    usage = task.usage()
    if task.is_finished() or task.job.is_finished():
        ending = "finished"
    else:
        ending = "failed" if task.has_failed() else "running" if running_as(task) else "interrupted"
    return Run(
        task=f"{task.name}.{task.number}",
        ending=ending,
        cause=task.failure() if ending == "failed" else None,
        host=usage.get("host"),
        seconds=usage["used_time"] * 3600 if usage.get("used_time") else None,
        peak_memory_gb=usage.get("max", {}).get("rss"),
    )


def _restarts(job: JobDirectory, logs: list[str]) -> dict[tuple[str, int], list[str]]:
    """By the worker's host and pid."""
    found = defaultdict(list)
    for name in filter(_LOG.match, logs):
        worker = ("", 0)
        with opened_log(job, name) as file:
            for line in file:
                if b", pid " in line and (match := _START.search(line)):
                    worker = (match[1].decode(errors="replace"), int(match[2]))
                elif b"Cause: " in line and (match := _RESTART.search(line)):
                    found[worker].append(match[1].decode(errors="replace").strip())
    return found
