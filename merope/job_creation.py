"""What happens when a job class is called: there is one job for each id."""

from __future__ import annotations

import logging
import re
import sys
import traceback
from collections.abc import Iterable
from operator import is_
from typing import TYPE_CHECKING, Any

from merope.identity import bind_arguments, job_id
from merope.objects.copying import IMMUTABLE, deep_copy
from merope.objects.difference import first_difference
from merope.objects.hashing import Transcript, transcribe
from merope.objects.survey import fingerprints, survey
from merope.origins import Origin
from merope.paths import AbstractPath, Path, Variable, find_paths
from merope.workspace import Workspace, current

if TYPE_CHECKING:
    from merope.job import Job

log = logging.getLogger(__name__)

_TAG = re.compile(r"[0-9A-Za-z._-]*")


def find_or_make(
    cls: type[Job], args: tuple[Any, ...], kwargs: dict[str, Any], tags: Iterable[str] | None, *, has_own_hash: bool
) -> Job:
    workspace = current()
    given = bind_arguments(cls, args, kwargs)
    arguments = bind_arguments(cls, args, kwargs) if has_own_hash else given  # which it may change
    transcript = Transcript(workspace.origins.long_parts, [])
    identifier = job_id(cls, transcribe(cls._sis_hash_static, arguments, transcript))
    origin = Origin(workspace.origins.present_site(), transcript.last, None, {}, given)
    paths: list[AbstractPath] = []
    if has_own_hash or transcript.last is None or not all(map(_is_plain_path, transcript.opaque)):
        origin.argument_prints = fingerprints(given, paths, {})

    if (job := workspace.jobs.get(identifier)) is None:
        job = object.__new__(cls)
        job._sis_id_cache, job._sis_origin = identifier, origin
        if tags is not None:
            tags = _checked(tags)
        elif paths and _inherited(paths):
            tags = _inherited(find_paths(arguments))  # not those of an argument that `hash` has taken out
        if tags:
            job._sis_tags = set(tags)
        _initialize(job, workspace, arguments, args, kwargs)
        workspace.jobs[identifier] = job
    elif job._sis_origin.argument_prints != origin.argument_prints and type(job) is cls:
        _warn_of_other_arguments(job, origin, workspace)

    if (prefix := workspace.settings.ALIAS_AND_OUTPUT_SUBDIR) not in job._sis_alias_prefixes:
        job._sis_alias_prefixes.add(prefix)
        for alias in job._sis_aliases or ():
            workspace.alias_names.add(prefix, alias)
            workspace.renamed.append(job)
    if workspace.settings.JOB_ADD_STACKTRACE_WITH_DEPTH:
        _add_stack_trace(job, workspace)
    return job


def _initialize(
    job: Job, workspace: Workspace, arguments: dict[str, Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> None:
    # The job gets copies, so that a recipe can go on changing its own.
    memo: dict[int, Any] = {}
    job._sis_kwargs = deep_copy(arguments, memo)
    copied_args = [deep_copy(value, memo) for value in args]
    copied_kwargs = {name: deep_copy(value, memo) for name, value in kwargs.items()}
    origin = job._sis_origin
    origin.arguments = job._sis_kwargs if _is_same(arguments, origin.arguments) else deep_copy(origin.arguments, memo)
    job._sis_inputs, job._sis_outputs, job._sis_alias_prefixes = set(), {}, set()
    job._sis_default_environment = workspace.default_environment()
    job._sis_worker_wrapper = workspace.settings.worker_wrapper
    if workspace.settings.AUTO_SET_JOB_INIT_ATTRIBUTES:
        job.set_attrs(job._sis_kwargs)

    type(job).__init__(job, *copied_args, **copied_kwargs)

    paths: list[AbstractPath] = []
    entered: dict[int, Any] = {}
    origin.attribute_prints = fingerprints(vars(job), paths, entered)
    for value in (*copied_args, *copied_kwargs.values()):
        if id(value) not in entered and type(value) not in IMMUTABLE:
            survey(value, paths, entered)
    job._sis_inputs.update([path for path in paths if path.creator is not job])


def _is_plain_path(value: object) -> bool:
    """Whether the hash says all that there is to say about it. With only such values, equal ids mean equal calls."""
    if type(value) is not Path and type(value) is not Variable:
        return False
    return not (value._hash_overwrite or value._tags or getattr(value.creator, "_sis_tags", None))


def _is_same(first: dict[str, Any], second: dict[str, Any]) -> bool:
    return first is second or (len(first) == len(second) and all(map(is_, first.values(), second.values())))


def _inherited(paths: Iterable[AbstractPath]) -> set[str]:
    tags: set[str] = set()
    for path in paths:
        tags.update(getattr(path.creator, "_sis_tags", ()) if path._tags is None else path._tags)
    return tags


def _checked(tags: Iterable[str]) -> set[str]:
    if isinstance(tags, str) or not all(map(_TAG.fullmatch, tags)):
        raise ValueError(f"sis_tags={tags!r}: give a set of tags made of letters, digits and ._-")
    return set(tags)


def _warn_of_other_arguments(job: Job, second: Origin, workspace: Workspace) -> None:
    first, reported = job._sis_origin, workspace.origins.reported
    before, now = first.argument_prints or {}, second.argument_prints or {}
    changed = tuple(name for name in second.arguments if before.get(name) != now.get(name))
    # A loop that repeats the mistake for many jobs gets one warning too.
    mistake = (first.site, second.site, changed)
    if job in reported or mistake in reported:
        return
    if any(frame.f_code is _initialize.__code__ for frame, _ in traceback.walk_stack(None)):
        return  # jobs that make a helper job share it by design, as i6_core's do, and a recipe has no say in that
    differences = [first_difference(first.arguments[name], second.arguments[name], name) for name in changed]
    if any(differences):
        reported.update((job, mistake))
        log.warning(
            "%s is made at %s and again at %s, with arguments that differ outside the hash (%s). "
            "It is one job, and keeps the first. Give both the same, or change a hashed argument.",
            job.job_id(),
            first.site.apart_from(second.site),
            second.site.apart_from(first.site),
            "; ".join(map(str, filter(None, differences))),
        )


def _add_stack_trace(job: Job, workspace: Workspace) -> None:
    depth, most = workspace.settings.JOB_ADD_STACKTRACE_WITH_DEPTH, workspace.settings.JOB_ADD_STACKTRACE_MAX_COUNT
    if most is None or len(job._sis_stacktrace) < most:
        # As in Sisyphus, the last frame is that of the call of the class.
        job._sis_stacktrace.append(traceback.extract_stack(sys._getframe(2), limit=int(min(depth, sys.maxsize))))
