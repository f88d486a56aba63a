"""Which job directories a path leads through."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from merope import files

_MOST_LINKS = 40  # on one path, as the kernel has it


class Directories:
    """By name, since other setups reach the work directory by other paths."""

    def __init__(self, names: Iterable[str]) -> None:
        self._by_last_part: defaultdict[str, list[str]] = defaultdict(list)
        for name in names:
            self._by_last_part[os.path.basename(name)].append(name)
        self._targets: dict[str, str | None] = {}

    def on_the_way_to(self, path: str) -> Iterator[str]:
        """Each that an absolute path leads through, if only as a link in a chain of them."""
        return (name for names, _ in self.crossings(path) for name in names)

    def crossings(self, path: str) -> Iterator[tuple[Sequence[str], str]]:
        """The same in order, each with the rest of the path. Several names stand where it could be either."""
        for spelling in self._spellings(path.replace("\0", "")):
            for index, part in enumerate(parts := spelling.split("/")):
                # A class that was ported or moved has the same hashes in two folders.
                if twins := self._by_last_part.get(part):
                    exact = [name for name in twins if f"/{name}/" in f"{spelling}/"]
                    yield exact or twins, "/".join(parts[index + 1 :])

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
