"""Holds, any number of them on one open file: each is a hard link, in its entry, to a file that we keep locked."""

import os
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from returnn_runtime.file_cache.entry import Entry
from returnn_runtime.file_cache.locks import NO_FORK, OwnFile


@dataclass(frozen=True)
class Hold:
    """A path that stays readable until `release` is called."""

    path: str
    release: Callable[[], None] = lambda: None


@dataclass
class _Anchor:
    file: OwnFile
    links: dict[Path, None] = field(default_factory=dict)


class Holder:
    """The holds of one process. A forked child neither has them nor can end them."""

    def __init__(self, on_release: Callable[[], None]) -> None:
        self._on_release = on_release
        self._pid = os.getpid()
        self._anchor: _Anchor | None = None

    def take(self, entry: Entry, source: str) -> Hold:
        """Call this with the entry's lock."""
        entry.count_holds()  # for the dead ones, which would pile up in an entry that is never evicted
        entry.mark_used()
        link = entry.folder / f"hold-{uuid.uuid4().hex}"
        with NO_FORK:
            anchor = self._anchor
            if anchor is None or not _add_link(anchor, link):
                anchor = self._anchor = _Anchor(OwnFile(link), {link: None})
                anchor.file.try_lock()  # no one else has seen this file yet
        return Hold(str(entry.copy_of(source)), partial(self._release, anchor, link))

    def _release(self, anchor: _Anchor, link: Path) -> None:
        if os.getpid() != self._pid:
            return
        with suppress(OSError):
            Entry(link.parent).mark_used()
        with NO_FORK:
            anchor.links.pop(link, None)
            with suppress(OSError):
                link.unlink()
            if not anchor.links:
                anchor.file.close()
        self._on_release()


def _add_link(anchor: _Anchor, link: Path) -> bool:
    """False if the anchor is closed, was deleted, or has as many links as the file system allows."""
    if (latest := next(reversed(anchor.links), None)) is None:
        return False
    anchor.links[link] = None
    try:
        os.link(latest, link)
    except OSError:
        del anchor.links[link]
        return False
    return True
