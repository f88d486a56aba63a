"""Which versions of which code have run in a work directory: a few small files, however many jobs there are."""

from __future__ import annotations

import glob
import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping

from merope.workdir import records
from merope.workdir.layout import records_of

FORMAT_VERSION = 1

Edit = tuple[str, str, str]  # the name of the code, and its fingerprint before and after

# An upgrade changes these for all jobs at once, and promises the same results.
_OWN_PACKAGES = ("jobs", "serialization", "returnn_runtime")


def watched(source: Mapping[str, Mapping[str, str]]) -> dict[str, str]:
    """The fingerprints among the `source` of a job's record. A lambda is hashed by its text, so it cannot drift."""
    return {
        code: found["fingerprint"]
        for code, found in source.items()
        if code.replace(":", ".").partition(".")[0] not in _OWN_PACKAGES and "<lambda>" not in code
    }


def note_code(work_dir: str, job_class: str, fingerprints: Mapping[str, str]) -> None:
    content = {"class": job_class, "fingerprints": fingerprints}
    key = hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]
    if fingerprints and not os.path.exists(path := _path(work_dir, f"ran.{key}")):
        records.write(path, FORMAT_VERSION, content)


def code_that_ran(work_dir: str) -> Iterator[tuple[str, dict[str, str]]]:
    for name in glob.glob("ran.*.json", root_dir=os.path.dirname(_path(work_dir, ""))):
        if stored := records.read(_path(work_dir, name.removesuffix(".json")), FORMAT_VERSION):
            yield stored["class"], stored["fingerprints"]


def accepted_edits(work_dir: str) -> set[Edit]:
    stored = records.read(_path(work_dir, "accepted"), FORMAT_VERSION) or {"edits": []}
    return {(code, before, after) for code, before, after in stored["edits"]}


def accept_edits(work_dir: str, edits: Iterable[Edit]) -> None:
    records.write(_path(work_dir, "accepted"), FORMAT_VERSION, {"edits": sorted(accepted_edits(work_dir) | {*edits})})


def _path(work_dir: str, name: str) -> str:
    return os.path.join(records_of(work_dir), "sources", f"{name}.json")
