"""The job directories that no config reaches, apart from those that something else still depends on."""

from __future__ import annotations

import contextlib
import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from merope.insight.history import Known
from merope.insight.plan import Plan
from merope.provenance.config_record import config_records
from merope.workdir.layout import JobDirectory
from merope.workdir.lookup import job_names
from merope.workdir.preparation import noted_inputs
from merope.workdir.tickets import underway_as
from merope.workdir.uses import uses_among

_GRAPH = "(the graph)"  # in place of a reason, and of the name of a job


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


def find_unreached(plan: Plan) -> tuple[list[JobDirectory], dict[str, list[str]]]:
    """Those that may go, and by reason the names of those that may not."""
    work = plan.workspace.settings.absolute(plan.workspace.settings.WORK_DIR)
    reached = {job._sis_directory_name() for job in plan.entries}
    present = list(job_names(work, with_cleared=True))
    others = [JobDirectory(work, name) for name in present if name not in reached]
    if not others:
        return [], {}
    kept = dict.fromkeys(reached, _GRAPH)
    for name, reason in (*_of_other_configs(plan), *_untouchable(others)):
        kept.setdefault(name, reason)
    _keep_what_they_read(kept, plan, [JobDirectory(work, name) for name in present])
    protected = defaultdict(list)
    for job in others:
        if job.name in kept:
            protected[kept[job.name]].append(job.name)
    return [job for job in others if job.name not in kept], dict(protected)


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


def _of_other_configs(plan: Plan) -> Iterator[tuple[str, str]]:
    settings, may_grow = plan.workspace.settings, plan.may_grow
    for record in config_records(settings):
        if record.setup != settings.BASE_DIR:
            reason = f"used by the config {record.config} of {record.setup}, says {record.path}"
        elif record.config not in plan.workspace.configs:
            reason = f"used by the config {record.config}, says {record.path}"
        elif may_grow:
            reason = f"used by the last run of {record.config}, whose graph grows as it runs"
        else:
            continue
        yield from ((name, reason) for name in record.jobs)


def _untouchable(jobs: list[JobDirectory]) -> Iterator[tuple[str, str]]:
    work = os.path.realpath(jobs[0].work_dir)
    for job in jobs:
        if os.path.commonpath([work, os.path.realpath(os.path.dirname(job.path))]) != work:
            yield job.name, "in a linked folder outside the work directory"
        elif not job.is_finished() and any(map(underway_as, job.started_tasks())):
            yield job.name, "running or queued"


def _keep_what_they_read(kept: dict[str, str], plan: Plan, present: list[JobDirectory]) -> None:
    """A plain tk.Path, a `hash_overwrite` or a linked directory leads to a job without the graph knowing."""
    inputs = {job.name: noted_inputs(job) for job in present}
    for job in present:
        if os.path.islink(job.path):
            inputs[job.name].append(os.path.realpath(job.path))
    needs = [*(job._sis_inputs for job in plan.entries), *(target.needs() for target in plan.workspace.targets)]
    inputs[_GRAPH] = list({path.get_path() for paths in needs for path in paths if path.creator is None})
    makers = defaultdict(set)
    for use in uses_among(inputs):
        makers[use.user].add(use.maker)
    pending = [_GRAPH, *kept]
    while pending:
        for name in makers[pending.pop()] - kept.keys():
            kept[name] = "read by a job that stays, or by an output"
            pending.append(name)
