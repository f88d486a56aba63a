"""Checks the names of aliases and outputs at the recipe's line, before they become links."""

from __future__ import annotations

import posixpath


class LinkNames:
    """The names taken in one folder of links."""

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._links: set[str] = set()
        self._folders: dict[str, str] = {}  # each with one name below it

    def add(self, prefix: str, name: str) -> None:
        full = posixpath.normpath(posixpath.join(prefix, name))
        parts = full.split("/")
        if not name or "\0" in full or parts[0] in ("", ".", ".."):
            raise ValueError(
                f"The {self._kind} name {posixpath.join(prefix, name)!r} does not lie inside the {self._kind} folder. "
                "Use a relative name such as 'asr/baseline'."
            )
        folders = ["/".join(parts[:length]) for length in range(1, len(parts))]
        other = self._folders.get(full) or next((folder for folder in folders if folder in self._links), None)
        if other:
            raise ValueError(
                f"The {self._kind} names {other!r} and {full!r} cannot both exist: "
                "the shorter would have to be a link and a folder. Rename one."
            )
        self._links.add(full)
        self._folders.update(dict.fromkeys(folders, full))
