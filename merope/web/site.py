"""What each address gives. A job is named by its id, and has to be in the graph."""

from __future__ import annotations

import importlib.resources
import os
import threading
import time
from collections.abc import Mapping
from typing import IO

from merope.errors import SetupError
from merope.insight import logs
from merope.insight.activity import activity_of
from merope.insight.dossier import dossier_of
from merope.insight.explanation import explain
from merope.insight.history import History
from merope.insight.lineage import Lineage
from merope.insight.plan import Plan, Standing
from merope.insight.results import results_of
from merope.insight.sketch import matching, sketch_of
from merope.insight.status import status_of
from merope.job import Job, label
from merope.views.data import as_json
from merope.views.dossier import provenance_rows
from merope.views.text import log_text
from merope.workspace import Workspace

Query = Mapping[str, str]
Answer = tuple[str, bytes | IO[bytes]]  # the media type and the content

_TEXT = "text/plain; charset=utf-8"
_OWN_FILES = {"html": "text/html; charset=utf-8", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_PICTURES = {"png": "image/png", "jpg": "image/jpeg"}  # no SVG and no HTML: a job's files never run as a page
_MOST_JOBS = 200
_LOG_BYTES = 100_000
_LEAST_PLAN_SECONDS = 1


class Site:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._static = {file.name: file for file in (importlib.resources.files("merope.web") / "static").iterdir()}
        self._lock = threading.Lock()  # jobs are not made for threads
        self._plan: Plan | None = None
        self._plan_expires = 0.0

    def answer(self, route: str, query: Query) -> Answer:
        if file := self._static.get(route or "index.html"):
            return _OWN_FILES[file.name.rpartition(".")[2]], file.read_bytes()
        reports = {
            "api/status": self._status,
            "api/jobs": self._jobs,
            "api/graph": lambda query: sketch_of(self._fresh_plan(), query.get("match", "")),
            "api/results": lambda query: results_of(self._fresh_plan(), query.get("match", ""), query.get("best")),
            "api/job": self._dossier,
            "api/why": self._why,
            "api/log": self._log,
        }
        with self._lock:
            if route == "file":
                return self._file(query)
            if route in reports:
                return "application/json", as_json(reports[route](query)).encode()
        raise SetupError("There is no such page.")

    def _fresh_plan(self) -> Plan:
        """However many pages are open, planning takes at most a fifth of the time."""
        if self._plan is None or time.monotonic() > self._plan_expires:
            start = time.monotonic()
            self._plan = Plan(self._workspace)
            self._plan_expires = start + max(_LEAST_PLAN_SECONDS, 5 * (time.monotonic() - start))
        return self._plan

    def _job(self, query: Query) -> Job:
        job = self._workspace.jobs.get(query.get("id", ""))
        if job is None or job not in self._fresh_plan().entries:
            raise SetupError("The graph has no such job.")
        return job

    def _status(self, query: Query) -> object:
        return {"setup": self._workspace.settings.BASE_DIR, **vars(status_of(self._fresh_plan()))}

    def _jobs(self, query: Query) -> object:
        plan, order = self._fresh_plan(), {standing: number for number, standing in enumerate(Standing)}
        entries = [plan.entries[job] for job in matching(plan, query.get("match", ""))]
        entries = [entry for entry in entries if query.get("state", entry.standing) == entry.standing]
        entries.sort(key=lambda entry: (order[entry.standing], not entry.job.get_aliases(), label(entry.job)))
        rows = [
            {"id": each.job.job_id(), "name": label(each.job), "kind": type(each.job).__name__, "state": each.standing}
            for each in entries[:_MOST_JOBS]
        ]
        return {"count": len(entries), "jobs": rows}

    def _dossier(self, query: Query) -> object:
        job, history = self._job(query), History(self._workspace)
        dossier = dossier_of(history.of(job), history, self._fresh_plan())
        activity = activity_of(job, self._workspace.settings) if dossier.state == Standing.RUNNING else None
        return {**vars(dossier), "provenance": list(provenance_rows(dossier)), "activity": activity}

    def _why(self, query: Query) -> object:
        job = (history := History(self._workspace)).of(self._job(query))
        return explain(history, Lineage(history, self._fresh_plan().entries).predecessor(job), job)

    def _log(self, query: Query) -> object:
        job = self._job(query)._sis_directory()
        sizes = logs.log_sizes(job)
        name = logs.log_of_task(job, sizes, query["log"]) if "log" in query else logs.main_log(job, sizes)
        text = log_text(logs.end_of_log(job, name, sizes[name], _LOG_BYTES)) if name else ""
        return {"log": name, "text": text, "is_cut": bool(name and sizes[name] > _LOG_BYTES)}

    def _file(self, query: Query) -> Answer:
        """Links that lead out of the job's outputs are not followed."""
        root, name = (
            os.path.join(os.path.realpath(self._job(query)._sis_directory().path), "output"),
            query.get("name", ""),
        )
        path = "" if "\0" in name else os.path.realpath(os.path.join(root, name))
        if not (path.startswith(f"{root}/") and os.path.isfile(path)):
            raise SetupError("The job has no such output, or it is a link to a file elsewhere.")
        with open(path, "rb") as file:
            is_binary = b"\0" in file.read(4096)
        kind = _PICTURES.get(name.rpartition(".")[2], "application/octet-stream" if is_binary else _TEXT)
        return kind, open(path, "rb")
