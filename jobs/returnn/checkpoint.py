"""One checkpoint, as jobs hand it to each other."""

from __future__ import annotations

import os
import shutil

from returnn_runtime.formats.atomic import atomic_path
from returnn_runtime.upstream import known_as
from serialization import snippets
from sisyphus import gs, tk

__all__ = ["PtCheckpoint"]


@known_as("jobs.returnn.training")
class PtCheckpoint:
    """A ``.pt`` file. It hashes as its path, and is written into a config as its file name."""

    def __init__(self, path: tk.Path) -> None:
        self.path = path

    def exists(self) -> bool:
        return os.path.exists(self)

    def _sis_hash(self) -> bytes:
        return self.path._sis_hash()

    def __fspath__(self) -> str:
        return self.path.get_path()

    def __str__(self) -> str:
        return os.fspath(self)

    def __repr__(self) -> str:
        return repr(os.fspath(self))


def checkpoint_file(checkpoint: object) -> str:
    """In a task, the name of a checkpoint that may be a path, a ``PtCheckpoint`` or a delayed choice of one."""
    file: str = os.path.join(gs.BASE_DIR, snippets.resolved(checkpoint))
    if not os.path.exists(file):
        raise FileNotFoundError(
            f"The checkpoint {file} does not exist. If a cleanup deleted it, name its epoch in keep_epochs."
        )
    return file


def link_or_copy(source: str, target: str) -> None:
    if os.path.lexists(target):
        os.remove(target)
    try:
        os.link(os.path.realpath(source), target)
    except OSError:  # another file system, or one without hard links
        with atomic_path(target) as partial:
            shutil.copyfile(source, partial)
