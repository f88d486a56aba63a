"""The job directories that a job cannot do without, also where the graph has no edge to them."""

from __future__ import annotations

import contextlib
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator

from merope import files
from merope.insight.history import Known
from merope.insight.trees import leaves
from merope.workdir.preparation import noted_inputs

_MOST_LINKS = 40  # on one path, as the kernel has it


def paths_of(known: Known) -> Iterator[str]:
    """Its directory, which may be a link; its inputs; the links among its outputs; and file names that it may open."""
    yield known.directory.path
    yield from noted_inputs(known.directory)
    yield from _links_below(known.directory / "output")
    if known.job is not None:
        yield from (path.get_path() for path in known.job._sis_inputs if path.creator is None)
    if not known.directory.is_finished() and (known.job is not None or known.record):
        yield from (leaf for _, leaf in leaves(known.hashed or {}) if isinstance(leaf, str) and "/" in leaf)


class Directories:
    """By name, since other setups reach the work directory by other paths."""

    def __init__(self, names: Iterable[str]) -> None:
        self._by_last_part: defaultdict[str, list[str]] = defaultdict(list)
        for name in names:
            self._by_last_part[os.path.basename(name)].append(name)
        self._targets: dict[str, str | None] = {}

    def on_the_way_to(self, path: str) -> Iterator[str]:
        """Each that an absolute path leads through, if only as a link in a chain of them."""
        for spelling in self._spellings(path.replace("\0", "")):
            for part in spelling.split("/"):
                # A class that was ported or moved has the same hashes in two folders.
                twins = self._by_last_part.get(part, ())
                yield from [name for name in twins if f"/{name}/" in f"{spelling}/"] or twins

    def _spellings(self, path: str) -> Iterator[str]:
        """With one more link resolved in each."""
        for _ in range(_MOST_LINKS):
            yield path
            head = ""
            for part in path.split("/")[1:]:
                if (head := f"{head}/{part}") not in self._targets:
                    self._targets[head] = files.target_of(head)
                if target := self._targets[head]:
                    path = os.path.join(os.path.dirname(head), target) + path[len(head) :]
                    break
            else:
                return


def _links_below(root: str) -> Iterator[str]:
    folders = [root]
    if os.path.islink(root):
        yield root
    for folder in folders:
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_symlink():
                    yield entry.path
                elif entry.is_dir():
                    folders.append(entry.path)
