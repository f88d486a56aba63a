"""The job directories that no config reaches, apart from those that something else still depends on."""

from __future__ import annotations

import contextlib
import glob
import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePath

from merope.errors import SetupError
from merope.insight.history import History, Known
from merope.insight.plan import Plan
from merope.insight.reliance import paths_of
from merope.provenance.config_record import config_records
from merope.workdir.directories import Directories
from merope.workdir.layout import JobDirectory, records_of
from merope.workdir.lookup import job_names
from merope.workdir.tickets import underway_as

_GRAPH = "(the graph)"  # in place of a reason


@dataclass(frozen=True, kw_only=True)
class Leftover:
    id: str
    aliases: list[str]
    size: int  # bytes
    modified: float
    is_set_aside: bool
    is_recorded: bool  # if not, Sisyphus has run it, and nothing tells which configs use it


@dataclass(frozen=True, kw_only=True)
class Cleaning:
    jobs: list[Leftover]
    protected: dict[str, list[str]]  # names, by reason
    is_deleted: bool


def find_unreached(plan: Plan, history: History) -> tuple[list[Known], dict[str, list[str]]]:
    """Those that may go, and by reason the names of those that may not."""
    work = plan.workspace.settings.absolute(plan.workspace.settings.WORK_DIR)
    reached = {job._sis_directory_name() for job in plan.entries}
    present = list(job_names(work, with_cleared=True))
    others = [history.at(name) for name in present if name not in reached]
    if not others:
        return [], {}
    kept = dict.fromkeys(reached, _GRAPH)
    for name, reason in (*_used_by_configs(plan, others), *_untouchable(others, work)):
        kept.setdefault(name, reason)
    _keep_what_they_need(kept, plan, history, Directories(present))
    free, protected = [], defaultdict(list)
    for job in others:
        if (name := job.directory.name) in kept:
            protected[kept[name]].append(name)
        # Through a link from one folder of work/ to another, a job is found a second time. Its real name decides.
        elif _real_folder(job.directory, work) == (os.path.dirname(name) or "."):
            free.append(job)
    return free, dict(protected)


def describe(known: Known) -> Leftover:
    job = known.directory
    size, modified = 0, os.lstat(job.path).st_mtime
    folders = [] if os.path.islink(job.path) else [job.path]
    for folder in folders:
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                else:
                    status = entry.stat(follow_symlinks=False)
                    size, modified = size + status.st_size, max(modified, status.st_mtime)
    is_set_aside = ".cleared." in job.name
    return Leftover(
        id=job.name,
        aliases=known.aliases,
        size=size,
        modified=modified,
        is_set_aside=is_set_aside,
        is_recorded=is_set_aside or known.record is not None,
    )


def _used_by_configs(plan: Plan, others: list[Known]) -> Iterator[tuple[str, str]]:
    settings, may_grow = plan.workspace.settings, plan.may_grow
    records = config_records(settings)
    folder = os.path.join(records_of(settings.absolute(settings.WORK_DIR)), "configs")
    if damaged := set(glob.glob(f"{glob.escape(folder)}/*.json")) - {record.path for record in records}:
        raise SetupError(
            f"{min(damaged)} is damaged, so nothing tells which jobs its config uses. "
            "Run that config again, or delete the file and name all configs."
        )
    never_run = set(plan.workspace.configs)
    for record in records:
        if record.setup != settings.BASE_DIR:
            reason = f"used by the config {record.config} of {record.setup}, says {record.path}"
        elif record.config not in plan.workspace.configs:
            reason = f"used by the config {record.config}, says {record.path}"
        else:
            never_run.discard(record.config)
            if not may_grow:
                continue
            reason = f"used by the last run of {record.config}, whose graph grows as it runs"
        yield from ((name, reason) for name in record.jobs)
    if may_grow and never_run:
        reason = f"perhaps used by {min(never_run)}, whose graph grows as it runs. One `merope run` of it will tell"
        yield from ((job.directory.name, reason) for job in others)


def _untouchable(jobs: list[Known], work: str) -> Iterator[tuple[str, str]]:
    for known in jobs:
        job, folder = known.directory, PurePath(_real_folder(known.directory, work))
        if ".." in folder.parts:
            yield job.name, "in a linked folder outside the work directory"
        elif any(os.path.isdir(records_of(f"{work}/{each}")) for each in (folder, *folder.parents) if each.parts):
            yield job.name, "in another work directory, which lies within this one"
        elif not job.is_finished():
            if any(map(underway_as, job.started_tasks())):
                yield job.name, "running or queued"
            elif known.record is None and ".cleared." not in job.name and _awaits_worker(job):
                yield job.name, "submitted by Sisyphus and perhaps still queued. If not, delete the submit_log files"


def _real_folder(job: JobDirectory, work: str) -> str:
    return os.path.relpath(os.path.realpath(os.path.dirname(job.path)), os.path.realpath(work))


def _awaits_worker(job: JobDirectory) -> bool:
    """Whether nothing was logged since the last submission, which is the only trace of a place in Sisyphus's queue."""
    submitted, logged = (
        max((os.lstat(job / name).st_mtime for name in glob.glob(pattern, root_dir=job.path)), default=0)
        for pattern in ("submit_log.*", "log.*")
    )
    return submitted > logged


def _keep_what_they_need(kept: dict[str, str], plan: Plan, history: History, directories: Directories) -> None:
    pending = [paths_of(history.at(name)) for name in kept]
    pending += [(path.get_path() for path in target.needs()) for target in plan.workspace.targets]
    for paths in pending:
        for path in paths:
            for name in directories.on_the_way_to(plan.workspace.settings.absolute(path)):
                if name not in kept:
                    kept[name] = "read by a job that stays, or by an output"
                    pending.append(paths_of(history.at(name)))
