"""Unpacking an archive that cannot be trusted."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any

from jobs.lib.files import emptied, located
from sisyphus import Job, Task, tk

__all__ = ["ExtractArchiveJob"]


class ExtractArchiveJob(Job):
    """Unpacks a zip or tar file, compressed or not, into ``out_dir``. Nothing in it can reach outside that folder.

    ``strip_components`` drops that many leading folders of each name, as for tar. ``max_expansion``, which is not
    hashed, bounds the content in multiples of the archive's size.
    """

    def __init__(self, archive: tk.Path, *, strip_components: int = 0, max_expansion: float = 250) -> None:
        if not isinstance(strip_components, int) or strip_components < 0:
            raise ValueError(f"strip_components must be a whole number from 0, not {strip_components!r}.")
        self.archive = archive
        self.strip_components = strip_components
        self.max_expansion = max_expansion
        self.out_dir = self.output_path("content", directory=True)
        self.rqmt: dict[str, Any] = {"cpu": 1, "mem": 1, "time": 4}

    @classmethod
    def hash(cls, parsed_args: dict[str, Any]) -> str:
        return super().hash({name: value for name, value in parsed_args.items() if name != "max_expansion"})

    def tasks(self) -> Iterator[Task]:
        yield Task("run", resume="run", rqmt=self.rqmt)

    def run(self) -> None:
        from jobs.tools.unpacking import Unpacker

        folder = os.path.realpath(emptied(self.out_dir))
        try:
            Unpacker(located(self.archive), folder, self.strip_components, self.max_expansion).unpack()
        except BaseException:
            emptied(self.out_dir)
            raise
