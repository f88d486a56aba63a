"""How long the manager waits for a file that should be there and is not."""

from __future__ import annotations

import functools
import math
import os
import time
from collections.abc import Hashable

import psutil

from merope.manager.observer import Observer
from merope.settings import Settings

# These show a file to everyone at once. Only a process that outlived its task can still be writing it.
_LOCAL_FILE_SYSTEMS = {"apfs", "btrfs", "ext2", "ext3", "ext4", "f2fs", "overlay", "tmpfs", "xfs", "zfs"}
_LOCAL_SECONDS = 5


class Patience:
    def __init__(self, settings: Settings, observer: Observer) -> None:
        self._settings = settings
        self._observer = observer
        self._deadlines: dict[Hashable, float] = {}
        self._last_told = -math.inf

    def lasts(self, key: Hashable, file: str, since: float | None = None) -> bool:
        """Whether to wait longer. The time counts from the first call with this key, or from `since` if earlier."""
        if key not in self._deadlines:
            seconds = self._limit(file) - (0 if since is None else max(0, time.time() - since))
            self._deadlines[key] = time.monotonic() + seconds
            if seconds > 0 and time.monotonic() > self._last_told + 1:  # a whole corpus may be missing
                self._last_told = time.monotonic()
                self._observer.waiting(f"up to {seconds:.0f} s for {file}")
        return time.monotonic() < self._deadlines[key]

    def forget(self, key: Hashable) -> None:
        self._deadlines.pop(key, None)

    def _limit(self, file: str) -> float:
        place = os.path.realpath(file) + os.sep
        kind = next((kind for mount, kind in self._mounts if place.startswith(mount)), None)
        seconds = self._settings.WAIT_PERIOD_JOB_FS_SYNC
        return min(seconds, _LOCAL_SECONDS) if kind in _LOCAL_FILE_SYSTEMS else seconds

    @functools.cached_property
    def _mounts(self) -> list[tuple[str, str]]:
        """The innermost first."""
        kinds = {os.path.join(mount.mountpoint, ""): mount.fstype for mount in psutil.disk_partitions(all=True)}
        return sorted(kinds.items(), reverse=True)
