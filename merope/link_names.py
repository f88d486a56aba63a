"""Checks the names of aliases and outputs at the recipe's line, before they become links."""

from __future__ import annotations

import posixpath


class LinkNames:
    """The names taken in one folder of links."""

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._links: dict[str, bool] = {}  # each with whether it is a report
        self._folders: dict[str, str] = {}  # each with one name below it

    def add(self, prefix: str, name: str, *, is_report: bool = False) -> None:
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
        if self._links.setdefault(full, is_report) != is_report:
            raise ValueError(f"A report and an output both have the name {full!r}. Rename one.")
        self._folders.update(dict.fromkeys(folders, full))
