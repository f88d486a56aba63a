"""A task's input files: waits for those that are late, and notices those that change while it runs."""

from __future__ import annotations

import contextlib
import itertools
import logging
import os
import stat
import time
from collections.abc import Iterable, Iterator

from merope.settings import Settings

log = logging.getLogger(__name__)

_MOST_ENTRIES = 1000  # of each folder, as a corpus can have millions
_BY_PRODUCTS = {"__pycache__", ".git"}

Stamps = dict[str, tuple[int, int]]


def await_inputs(names: Iterable[str], settings: Settings) -> None:
    """A network file system may show a file later here than to the manager."""
    deadline = time.monotonic() + settings.WAIT_PERIOD_FOR_INPUTS_AVAILABLE
    for name in names:
        if not os.path.exists(name):
            log.warning("Waiting for the input %s", name)
            while not os.path.exists(name) and time.monotonic() < deadline:
                time.sleep(0.2)
            if not os.path.exists(name) and settings.TASK_INPUTS_MUST_BE_AVAILABLE:
                raise FileNotFoundError(f"The input {name} does not exist on {os.uname().nodename}.")


class FileWatch:
    def __init__(self, names: Iterable[str]) -> None:
        self._before = {name: _stamps(name) for name in names}

    def changed(self) -> list[str]:
        """For each input that differs, itself or one file in it."""
        found = []
        for name, before in self._before.items():
            now = _stamps(name)
            if differing := {file for file, _ in before.items() ^ now.items()}:
                # Where a folder is too large to be seen whole, a new entry pushes an old one out of sight.
                found.append(min(differing, key=lambda file: (file not in now, file)))
        return found


def _stamps(name: str) -> Stamps:
    stamps = {}
    for file in itertools.islice(_files(name), _MOST_ENTRIES) if os.path.isdir(name) else [name]:
        with contextlib.suppress(OSError):
            if stat.S_ISREG((status := os.stat(file)).st_mode):
                stamps[file] = (status.st_size, status.st_mtime_ns)
    return stamps


def _files(root: str) -> Iterator[str]:
    folders = [root]
    for folder in folders:
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.name not in _BY_PRODUCTS:
                    yield entry.path
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
