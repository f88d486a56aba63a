"""From what a user types to a job directory, with no graph loaded."""

from __future__ import annotations

import fnmatch
import os
from collections.abc import Iterator

from merope.errors import SetupError
from merope.settings import Settings
from merope.workdir.layout import ARCHIVE, JobDirectory


def find_job(settings: Settings, name: str) -> JobDirectory:
    """The job that an alias, a path, an id or a unique part of an id or alias stands for."""
    work = settings.absolute(settings.WORK_DIR)
    places = [settings.absolute(os.path.join(base, name)) for base in (settings.ALIAS_DIR, "", settings.WORK_DIR)]
    for place in places:
        # Below work/ the name counts as given, because a job or a folder of jobs may be a link to another disk.
        for inside in (os.path.relpath(place, work), os.path.relpath(os.path.realpath(place), os.path.realpath(work))):
            if not inside.startswith("..") and is_job(place):
                return JobDirectory(work, inside)
    if os.path.islink(places[0]) and not is_job(places[0]):  # it must not pass for a part of another name
        raise SetupError(f"The job with the alias {name!r} has no directory yet, or no longer. `merope run` makes it.")
    names = list(job_names(work))
    linked = {os.path.realpath(place) for place in places}
    found = [job for job in names if name in job or os.path.realpath(os.path.join(work, job)) in linked]
    if not found and (aliases := _aliases_with(name, settings)):
        if len(aliases) > 1:
            raise ambiguous(name, sorted(aliases.values()))
        return find_job(settings, *aliases.values())
    if len(found) == 1:
        return JobDirectory(work, found[0])
    if found:
        raise ambiguous(name, found)
    raise SetupError(f"No job in {work} matches {name!r}. Give an alias, a job id, a part of one, or a path.")


def ambiguous(name: str, choices: list[str]) -> SetupError:
    return SetupError("\n  ".join([f"{len(choices)} jobs match {name!r}. Name one of them:", *choices[:10]]))


def _aliases_with(part: str, settings: Settings) -> dict[str, str]:
    """One for each job, by its real path."""
    root = settings.absolute(settings.ALIAS_DIR)
    links = (os.path.join(folder, name) for folder, names, _ in os.walk(root) for name in names)
    named = ((link, os.path.relpath(link, root)) for link in links)
    return {os.path.realpath(link): alias for link, alias in named if part in alias and alias != part and is_job(link)}


def is_job(path: str) -> bool:
    return any(os.path.isfile(os.path.join(path, name)) for name in ("job.save", "finished", ARCHIVE))


def class_of(name: str) -> str:
    """The part of a job's id or directory before the hash."""
    return name.partition(".")[0]


def matches(pattern: str, *names: str) -> bool:
    """Whether it is a part of one of the names. `*` and `?` are wildcards."""
    wild = f"*{pattern.replace('[', '[[]')}*"
    return any(fnmatch.fnmatchcase(name, wild) for name in names)


def job_names(work: str, *, with_cleared: bool = False) -> Iterator[str]:
    for folder, children, _ in os.walk(work, followlinks=True):
        # Folders with a dot are jobs; those above them are named after modules.
        jobs = [child for child in children if "." in child]
        children[:] = sorted(set(children) - set(jobs))
        for child in sorted(jobs):
            is_wanted = ".cleared." not in child or (with_cleared and child[-1].isdigit())
            if is_wanted and is_job(f"{folder}/{child}"):
                yield f"{folder}/{child}"[len(work) :].lstrip("/")
