"""Which jobs each config uses, finished ones included. One file for a config, so that a restart writes nothing."""

from __future__ import annotations

import glob
import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass

from merope.job import Job
from merope.settings import Settings
from merope.workdir import records
from merope.workdir.layout import records_of

FORMAT_VERSION = 1


@dataclass(frozen=True)
class ConfigRecord:
    path: str
    setup: str
    config: str
    jobs: list[str]


def write_config_record(settings: Settings, config: str, jobs: Iterable[Job], *, is_complete: bool) -> None:
    """Until a run has got all its outputs, its graph may still grow, so the jobs that were recorded stay."""
    key = hashlib.sha256(os.fsencode(f"{settings.BASE_DIR}\0{config}")).hexdigest()[:16]
    path = os.path.join(_folder(settings), f"{key}.json")
    before = set((records.read(path, FORMAT_VERSION) or {}).get("jobs", ()))
    now = {job._sis_directory_name() for job in jobs} | (set() if is_complete else before)
    if now != before:
        records.write(path, FORMAT_VERSION, {"setup": settings.BASE_DIR, "config": config, "jobs": sorted(now)})


def config_records(settings: Settings) -> list[ConfigRecord]:
    """Of all setups that use the work directory, the one that changed last at the end."""
    paths = sorted(glob.glob(os.path.join(glob.escape(_folder(settings)), "*.json")), key=os.path.getmtime)
    stored = ((path, records.read(path, FORMAT_VERSION)) for path in paths)
    return [ConfigRecord(path, each["setup"], each["config"], each["jobs"]) for path, each in stored if each]


def _folder(settings: Settings) -> str:
    return os.path.join(records_of(settings.absolute(settings.WORK_DIR)), "configs")
