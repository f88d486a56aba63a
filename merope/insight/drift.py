"""Finished jobs whose code has changed since they ran. Code is not hashed, so nothing else notices."""

from __future__ import annotations

import ast
import contextlib
import functools
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from merope.job import Job, label
from merope.provenance import source_index
from merope.provenance.job_record import read_job_record
from merope.provenance.references import definitions
from merope.provenance.source import Source, Sources
from merope.settings import Settings
from merope.workdir.lookup import class_of

# The fingerprint of a name that its file lacks is that of the whole file, so no `accept` would last.
_REMOVED = "removed"


@dataclass(frozen=True, kw_only=True)
class Drift:
    code: str  # as in g2p.model:Model.forward
    file: str
    jobs: list[str]
    edits: list[source_index.Edit]


def find_drift(settings: Settings, graph_jobs: Callable[[], Iterable[Job]]) -> list[Drift]:
    """Unless some code that ran here has changed, neither the graph nor a job's record is looked at."""
    work, sources = settings.absolute(settings.WORK_DIR), Sources()
    accepted = source_index.accepted_edits(work)
    present: dict[str, Source | None] = {}
    is_defined = functools.cache(_is_defined)

    def edits_since(fingerprints: dict[str, str]) -> list[source_index.Edit]:
        present.update({code: sources.find(*code.split(":")) for code in fingerprints.keys() - present.keys()})
        found = (
            (code, then, now.fingerprint if is_defined(code, now.file) else _REMOVED)
            for code, then in fingerprints.items()
            if (now := present[code]) and now.fingerprint != then
        )
        return [edit for edit in found if edit not in accepted]

    suspects = {kind for kind, fingerprints in source_index.code_that_ran(work) if edits_since(fingerprints)}
    jobs: defaultdict[str, list[str]] = defaultdict(list)
    edits: defaultdict[str, set[source_index.Edit]] = defaultdict(set)
    for job in graph_jobs() if suspects else ():
        if class_of(job.job_id()) in suspects and job._sis_finished():
            found = edits_since(source_index.watched((read_job_record(job._sis_directory()) or {}).get("source", {})))
            for code, _, _ in found:
                # A class has changed with its method, which says more.
                if not any(other.startswith(f"{code}.") for other, _, _ in found):
                    jobs[code].append(label(job))
                    edits[code].update(found)
    return [
        Drift(code=code, file=source.file, jobs=sorted(jobs[code]), edits=sorted(edits[code]))
        for code in sorted(jobs)
        if (source := present[code])
    ]


def _is_defined(code: str, file: str) -> bool:
    with open(file, "rb") as source, contextlib.suppress(SyntaxError):  # it may be in the middle of an edit
        return code.partition(":")[2].partition(".")[0] in dict(definitions(ast.parse(source.read())))
    return True


def accept(settings: Settings, drifts: list[Drift]) -> None:
    """These edits are not reported again. Later ones are."""
    source_index.accept_edits(settings.absolute(settings.WORK_DIR), [edit for each in drifts for edit in each.edits])
