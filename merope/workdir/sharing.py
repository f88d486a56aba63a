"""Takes finished jobs over from other work directories, and offers ours to a team."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable
from typing import TYPE_CHECKING

from merope import files
from merope.workdir.layout import JobDirectory

if TYPE_CHECKING:
    from merope.job import Job


def find_finished(job: Job, directories: Iterable[str], use_alias: bool) -> str | None:
    """A finished directory of this job among other work directories, or else among folders of aliases."""
    for directory in directories:
        names = job.get_aliases() or () if use_alias else [job.job_id()]
        found = {
            os.path.realpath(other.path) for name in names if (other := JobDirectory(directory, name)).is_finished()
        }
        if len(found) == 1:  # aliases that disagree say nothing
            return found.pop()
    return None


def take_over(source: str, job: JobDirectory, mode: str) -> None:
    """`mode` is "symlink", "copy" or "hardlink"."""
    if mode == "symlink":
        files.point(job.path, source)
        return
    os.makedirs(os.path.dirname(job.path), exist_ok=True)
    # The marker comes along, so the copy must not have its name before it is whole.
    with files.draft_of(job.path) as draft:
        shutil.copytree(source, draft, symlinks=True, copy_function=os.link if mode == "hardlink" else shutil.copy2)
        files.remove(job.path)  # a dangling link, if anything
        os.rename(draft, job.path)


def offer_to_team(job: Job, team_directory: str) -> None:
    """Link the job into the team's directory, unless someone's is there."""
    own, shared = job._sis_directory().path, os.path.join(team_directory, job.job_id())
    if not (os.path.islink(own) or os.path.isdir(shared)):
        _make_team_folder(os.path.dirname(shared))
        files.point(shared, own)


def _make_team_folder(folder: str) -> None:
    if not os.path.isdir(folder):
        _make_team_folder(os.path.dirname(folder))
        os.makedirs(folder, exist_ok=True)
        os.chmod(folder, os.stat(folder).st_mode | 0o075)
