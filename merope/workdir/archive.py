"""The clean-up of a finished job: its `work/` is deleted, and its logs and markers become one archive."""

from __future__ import annotations

import os
from collections.abc import Iterator

from merope import files
from merope.settings import Settings
from merope.workdir.layout import ARCHIVE, JobDirectory


def can_be_archived(job: JobDirectory) -> bool:
    """A job that is a link belongs to another work directory."""
    return os.path.isfile(job / "finished") and not os.path.exists(job / ARCHIVE) and not os.path.islink(job.path)


def clean_up(job: JobDirectory, settings: Settings) -> None:
    """Nothing is removed before the archive is on the disk, so the job counts as finished at every instant."""
    if not can_be_archived(job):
        return
    kept = {"output", "info", *_linked_from_outputs(job)}
    kept |= {"work"} if settings.JOB_CLEANUP_KEEP_WORK else set()
    kept |= {"input"} if settings.JOB_CLEANUP_KEEP_INPUT else set()
    names = sorted(
        name for name in os.listdir(job.path) if name not in kept and not name.startswith(files.DRAFT_PREFIX)
    )
    if _archive(job, [name for name in names if name != "work"]):
        for name in names:
            files.remove_tree(job / name)


def _archive(job: JobDirectory, names: list[str]) -> bool:
    """False if another manager was quicker."""
    import tarfile

    with files.draft_of(job / ARCHIVE) as draft, open(draft, "wb") as file:
        try:
            with tarfile.open(fileobj=file, mode="w:gz", compresslevel=6) as archive:
                for name in names:
                    archive.add(job / name, name)
        except FileNotFoundError:
            if os.path.exists(job / ARCHIVE):
                return False
            raise
        file.flush()
        os.fsync(file.fileno())
        return files.publish(draft, job / ARCHIVE)


def _linked_from_outputs(job: JobDirectory) -> Iterator[str]:
    """The entries of the job's directory that outputs point into, and that they would be lost with."""
    root = os.path.realpath(job.path)
    for folder, folders, names in os.walk(os.path.join(root, "output")):
        for name in (*folders, *names):
            if target := files.target_of(link := os.path.join(folder, name)):
                for place in (os.path.realpath(os.path.dirname(os.path.join(folder, target))), os.path.realpath(link)):
                    yield os.path.relpath(place, root).partition(os.sep)[0]
