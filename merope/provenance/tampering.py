"""Finds attributes that a recipe changed after the job was made, so that the job no longer does what its id says."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from merope.job import Job
from merope.objects.decoding import decode
from merope.objects.hashing import Transcript, encode, transcribe
from merope.provenance.job_record import hashed_tree


def changed_hashed_attributes(job: Job) -> Iterator[str]:
    """Changing what the hash leaves out, such as `rqmt`, is usual and does not count."""
    attributes = vars(job)
    changed = sorted(job._sis_origin.changed_attributes(attributes))
    hashed = _hashed_entries(job) if changed else {}
    for name in changed:
        value = attributes[name]
        arguments = [key for key, given in job._sis_origin.arguments.items() if given is value and _is_shared(value)]
        key = next((key for key in (name, name.lstrip("_"), *arguments) if key in hashed), None)
        if key is not None and _as_hashed(value) != repr(hashed[key]):
            yield name


def _hashed_entries(job: Job) -> dict[str, Any]:
    match hashed_tree(job):
        case {"$type": "tuple", "$items": [dict(entries), _]} | dict(entries):  # with or without __sis_version__
            return entries
    return {}


def _is_shared(value: Any) -> bool:
    """Whether being the same object as an argument means more than being equal to it."""
    return not isinstance(value, str | int | float | None)


def _as_hashed(value: Any) -> str | None:
    """As text, in which 1 is not 1.0."""
    long_parts: dict[bytes, bytes] = {}
    try:
        return repr(decode(transcribe(encode, value, Transcript(long_parts, [])), long_parts))
    except Exception:
        return None
