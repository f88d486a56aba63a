"""Jobs by name, whether they are in the graph, only on the disk, or only in the records."""

from __future__ import annotations

import contextlib
import functools
import math
import os
import re
from collections import defaultdict
from typing import Any

from merope import files
from merope.errors import SetupError
from merope.insight.trees import Tree, arguments_of, kind_of, leaves
from merope.job import Job, label
from merope.objects.decoding import decode
from merope.objects.hashing import Transcript, transcribe
from merope.provenance.job_record import hashed_tree, read_job_record, record_path
from merope.workdir.layout import JobDirectory, records_of
from merope.workdir.lookup import ambiguous, class_of, find_job, job_names
from merope.workdir.preparation import load_job, noted_aliases, noted_parameters, parameters_as_text
from merope.workspace import Workspace

_ADDRESS = re.compile(r" at 0x[0-9a-f]+")


class Known:
    """One job. Each fact is read when it is first asked for."""

    def __init__(self, directory: JobDirectory, job: Job | None) -> None:
        self.directory = directory
        self.job = job  # if a loaded config has made it

    @functools.cached_property
    def record(self) -> dict[str, Any] | None:
        return read_job_record(self.directory)

    @functools.cached_property
    def aliases(self) -> list[str]:
        if self.job is not None:
            return sorted(self.job.get_aliases() or ())
        return list(self.record["aliases"]) if self.record else noted_aliases(self.directory)

    @property
    def name(self) -> str:
        return label(self.job) if self.job is not None else min(self.aliases, default=self.directory.name)

    @functools.cached_property
    def started(self) -> float:
        """When a manager last started it; infinity if none has."""
        for path in (record_path(self.directory), self.directory / "info", self.directory.path):
            if os.access(path, os.F_OK):
                with contextlib.suppress(OSError):
                    return os.path.getmtime(path)
        return math.inf

    @functools.cached_property
    def hashed(self) -> dict[str, Tree] | None:
        """The arguments that its id stands for. None if only their text is left."""
        if self.job is not None and "_sis_origin" in vars(self.job):
            return arguments_of(hashed_tree(self.job))
        if self.record:
            return arguments_of(self.record["hashed"])
        try:
            return _hashed_again(self.directory)
        except Exception:  # its class may be gone, or take other arguments now
            return None

    @functools.cached_property
    def printed(self) -> dict[str, Tree]:
        """All its arguments, as `info` has them."""
        noted = parameters_as_text(self.job) if self.job is not None else noted_parameters(self.directory)
        return {name: {"$type": "text", "$text": _ADDRESS.sub("", value)} for name, value in noted.items()}


class History:
    def __init__(self, workspace: Workspace) -> None:
        self._settings = workspace.settings
        self._work = self._settings.absolute(self._settings.WORK_DIR)
        self._records = f"{records_of(self._work)}/jobs"
        self._jobs = workspace.jobs
        self._known: dict[str, Known] = {}
        self._by_class: dict[str, list[Known]] = {}
        self._forerunners: dict[str, list[Known]] = {}

    def of(self, job: Job) -> Known:
        return self.at(job._sis_directory_name(), job)

    def by_id(self, id: str) -> Known | None:
        if id in self._jobs:
            return self.of(self._jobs[id])
        if math.isfinite(self.at(id).started):
            return self.at(id)
        # Tags may follow the id in a directory's name.
        return next((each for each in self.of_class(class_of(id)) if each.directory.name.startswith(f"{id}.")), None)

    def name_of(self, id: str) -> str:
        """The alias of a job that the loaded configs make. An earlier job may have had the same, so it keeps its id."""
        return label(self._jobs[id]) if id in self._jobs else id

    def of_class(self, kind: str) -> list[Known]:
        """Those that have been started here."""
        if kind not in self._by_class:
            folder, _, prefix = f"{kind}.".rpartition("/")
            names: set[str] = set()
            for root in (self._work, self._records):
                with contextlib.suppress(OSError):
                    names.update(name for name in os.listdir(f"{root}/{folder}") if name.startswith(prefix))
            self._by_class[kind] = [self.at(f"{folder}/{name}") for name in sorted(names) if ".cleared." not in name]
        return self._by_class[kind]

    def forerunners(self, kind: str) -> list[Known]:
        """Those of the class, and those of its name in other modules that no config makes: it may have been moved."""
        if kind not in self._forerunners:
            self._forerunners[kind] = list(self.of_class(kind))
            for other in self._classes.get(class_name(kind), set()) - {kind}:
                self._forerunners[kind] += [each for each in self.of_class(other) if each.job is None]
        return self._forerunners[kind]

    @functools.cached_property
    def _classes(self) -> dict[str, set[str]]:
        """Those with a directory, by their names without the module."""
        found = defaultdict(set)
        for name in job_names(self._work):
            found[class_name(name)].add(class_of(name))
        return found

    def linked_in_place_of(self, job: Known) -> Known | None:
        """The job of the same class to which one of its aliases still leads, as it does until the next run."""
        kind, root = class_of(job.directory.name), self._settings.absolute(self._settings.ALIAS_DIR)
        for alias in _names(job.job) if job.job is not None and math.isinf(job.started) else ():
            _, found, digest = (files.target_of(f"{root}/{alias}") or "").rpartition(f"/{kind}.")
            if found and math.isfinite((other := self.at(f"{kind}.{digest}")).started):
                return other
        return None

    def find(self, name: str) -> Known:
        """What a user has typed. The graph goes first, since a link in alias/ stays at the old job until a run."""
        alias = os.path.normpath(name).removeprefix(f"{self._settings.ALIAS_DIR}/")
        for job in self._jobs.values():
            if name == job._sis_id_cache or alias in _names(job):
                return self.of(job)
        # A part of an id or alias. One of a job on the disk is left to the disk, where other jobs may have it too.
        found = [job for id, job in self._jobs.items() if name in id]
        if not found or not all(job._sis_setup() for job in found):
            found = found or [job for job in self._jobs.values() if any(alias in each for each in _names(job))]
            if len(found) == 1:
                return self.of(found[0])
            if found:
                raise ambiguous(name, sorted(map(label, found)))
        try:
            return self.at(find_job(self._settings, name).name)
        except SetupError:
            if removed := self.by_id(name):
                return removed
            raise

    def at(self, name: str, job: Job | None = None) -> Known:
        """By the name of its directory."""
        if name not in self._known:
            if job is None and ".cleared." not in name:  # the state and scores of the present job are not its own
                job = self._jobs.get(".".join(name.split(".")[:2]))
            directory = JobDirectory(self._work, name)
            directory.records = f"{self._records}/{name}"  # or each would resolve the work directory's links again
            self._known[name] = Known(directory, job)
        return self._known[name]


def class_name(id: str) -> str:
    return class_of(id).rpartition("/")[2]


def _names(job: Job) -> list[str]:
    prefixes = {"", *job._sis_alias_prefixes} if job._sis_aliases else ()
    return [os.path.join(prefix, alias) for prefix in prefixes for alias in job._sis_aliases or ()]


def _hashed_again(directory: JobDirectory) -> dict[str, Tree] | None:
    """For a job that Sisyphus has run, from its pickle."""
    job, transcript = load_job(directory.path), Transcript({}, [])
    transcribe(type(job)._sis_hash_static, dict(job._sis_kwargs), transcript)
    if transcript.last is None:
        return None
    arguments = arguments_of(decode(transcript.last, transcript.long_parts))
    # A pickled path has its file name in place of its creator.
    output = re.compile(rf".*/{re.escape(os.path.basename(directory.work_dir))}/([^.]+\.[^/]+)/output/(.*)")
    for _, leaf in leaves(arguments):
        if kind_of(leaf) == "Path" and not leaf["creator"] and (match := output.fullmatch(str(leaf["path"]))):
            leaf["creator"], leaf["path"] = match.groups()
    return arguments
