"""`job.json`: what a job's id stands for, where the job was made, and which code it refers to."""

from __future__ import annotations

import glob
import os
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any

from merope.job import Job
from merope.objects.decoding import decode
from merope.objects.survey import survey
from merope.provenance.source import Sources
from merope.provenance.source_index import note_code, watched
from merope.workdir import records
from merope.workdir.layout import JobDirectory, records_of
from merope.workdir.lookup import class_of
from merope.workspace import current

FORMAT_VERSION = 1

_NOT_THE_USERS = {*sys.stdlib_module_names, "merope", "sisyphus"}


def write_job_record(job: Job, configs: Iterable[str], sources: Sources) -> None:
    site = job._sis_origin.site
    found = {":".join(code): sources.find(*code) for code in sorted(sources.with_helpers(_code_of(job)))}
    source = {name: vars(each) for name, each in found.items() if each}
    directory = job._sis_directory()
    content = {
        "id": job.job_id(),
        "class": f"{type(job).__module__}:{type(job).__qualname__}",
        "aliases": sorted(job.get_aliases() or ()),
        "configs": sorted(configs),
        "inputs": sorted(path.get_path() for path in job._sis_inputs),
        "made_at": [{"file": line.file, "line": line.number, "function": line.function} for line in site.calls],
        "blocks": site.blocks,
        "source": source,
        "hashed": hashed_tree(job),
    }
    note_code(directory.work_dir, class_of(job.job_id()), watched(source))
    records.write(record_path(directory), FORMAT_VERSION, content)


def read_job_record(job: JobDirectory) -> dict[str, Any] | None:
    return records.read(record_path(job), FORMAT_VERSION)


def recorded_jobs(work_dir: str) -> list[JobDirectory]:
    """All that have run here, whether or not their directories are still there."""
    found = glob.glob("**/job.json", root_dir=os.path.join(records_of(work_dir), "jobs"), recursive=True)
    return [JobDirectory(work_dir, os.path.dirname(name)) for name in found]


def recorded_inputs(job: JobDirectory) -> list[str]:
    return list((read_job_record(job) or {}).get("inputs", ()))


def hashed_tree(job: Job) -> Any:
    hashed = job._sis_origin.hashed
    return None if hashed is None else decode(hashed, current().origins.long_parts)


def record_path(job: JobDirectory) -> str:
    return f"{job.records}/job.json"


def _code_of(job: Job) -> Iterator[tuple[str, str]]:
    """The module and name of the job's classes, and of the functions and classes in its arguments."""
    parts: dict[int, Any] = {}
    survey(job._sis_origin.arguments, [], parts)
    for part in (*type(job).__mro__, *parts.values()):
        code = part if isinstance(part, types.FunctionType | type) else type(part)
        names: list[tuple[object, object]] = [(code.__module__, code.__qualname__)]
        # An `Import`, ours or i6_core's, names code without loading it.
        if code is not part and isinstance(attributes := getattr(part, "__dict__", None), dict):
            names.append((attributes.get("module", None), attributes.get("object_name", None)))
        for module, name in names:
            if isinstance(module, str) and isinstance(name, str) and module.partition(".")[0] not in _NOT_THE_USERS:
                yield module, name
