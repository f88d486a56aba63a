"""The directory that takes the place of one which is set aside, with the files that its job goes on from."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Mapping

from merope import files
from merope.workdir.layout import JobDirectory


def prepare_successor(job: JobDirectory, carried: Mapping[str, str]) -> None:
    """`carried` maps names in the new directory to those in the old, which is only read. If empty, none is made."""
    files.remove_tree(_place(job))  # of an attempt that was interrupted
    if not carried:
        return
    with files.draft_of(job.path) as draft:
        os.mkdir(draft)
        for new, old in carried.items():
            if os.path.isfile(job / old):
                # Outputs are large, and never written again. A hard link to any other file would share later writes.
                _carry(job / old, os.path.join(draft, new), may_link=new.startswith("output/"))
        os.rename(draft, _place(job))


def install_successor(job: JobDirectory) -> None:
    """If one is waiting and the place is free."""
    if not os.path.lexists(job.path):
        with contextlib.suppress(FileNotFoundError):
            os.rename(_place(job), job.path)


def _place(job: JobDirectory) -> str:
    return f"{job.path}.cleared.next"


def _carry(source: str, target: str, *, may_link: bool) -> None:
    os.makedirs(os.path.dirname(target), exist_ok=True)
    if may_link:
        with contextlib.suppress(OSError):  # on another disk, or another user's
            os.link(os.path.realpath(source), target)
            return
    shutil.copyfile(source, target)
