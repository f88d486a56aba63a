"""File locks that end with their process, and waits for them that end too.

The kernel drops a lock when its process dies, and never before: a dead owner is replaced at once, a slow one is not.
"""

import errno
import fcntl
import os
import threading
import time
from concurrent.futures import CancelledError
from contextlib import suppress
from pathlib import Path
from typing import ClassVar, Self

_FIRST_PAUSE, _LONGEST_PAUSE = 0.0005, 0.02

NO_FORK = threading.RLock()
"""Guards the records of open files. One for all, and re-entrant: the garbage collector may end a hold at any point."""


class OwnFile:
    """An open file that no child inherits. A forked child would keep its lock, and its disk space, beyond our death."""

    _open: ClassVar[set["OwnFile"]] = set()

    def __init__(self, path: Path, *, create: bool = True) -> None:
        with NO_FORK:
            self.descriptor = os.open(path, os.O_RDWR | (os.O_CREAT if create else 0), 0o600)
            self._open.add(self)

    def try_lock(self) -> bool:
        try:
            fcntl.flock(self.descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def beat(self) -> None:
        """Show those who wait for this lock that its owner is at work."""
        os.utime(self.descriptor)

    def close(self) -> None:
        with NO_FORK:
            if self in self._open:
                self._open.remove(self)
                # A child that is just being started still shares the lock, so closing alone would not end it.
                with suppress(OSError):
                    fcntl.flock(self.descriptor, fcntl.LOCK_UN)
                os.close(self.descriptor)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @classmethod
    def _close_inherited(cls) -> None:
        NO_FORK.release()
        while cls._open:
            with suppress(OSError):
                os.close(cls._open.pop().descriptor)


os.register_at_fork(before=NO_FORK.acquire, after_in_parent=NO_FORK.release, after_in_child=OwnFile._close_inherited)


def try_lock(folder: Path) -> OwnFile | None:
    """The lock of `folder`, unless another has it or the folder is gone."""
    path, is_ours = folder / "lock", False
    with suppress(FileNotFoundError):
        lock = OwnFile(path)
        try:
            # The last owner may have deleted the file after we opened it.
            if lock.try_lock() and os.path.samestat(os.fstat(lock.descriptor), path.stat()):
                lock.beat()
                is_ours = True
        finally:
            if not is_ours:
                lock.close()
    return lock if is_ours else None


class Waiter:
    """Waits for locks as long as their owners make progress."""

    def __init__(self, max_stall_seconds: float) -> None:
        self._max_stall_seconds = max_stall_seconds
        self._given_up: dict[Path, int] = {}  # so that one stall is sat out once, not once for each file

    def lock(self, folder: Path, cancelled: threading.Event) -> OwnFile:
        """The lock of `folder`, which is made if need be."""
        pause, last_beat, since = _FIRST_PAUSE, 0, time.monotonic()
        while True:
            with suppress(FileExistsError):
                folder.mkdir()
            if lock := try_lock(folder):
                return lock
            if (beat := _last_beat(folder)) != last_beat:
                last_beat, since = beat, time.monotonic()
            if self._given_up.get(folder) == beat or time.monotonic() - since > self._max_stall_seconds:
                self._given_up[folder] = beat
                stall = f"the process that has {folder / 'lock'} has stood still for {self._max_stall_seconds:g} s"
                raise TimeoutError(errno.ETIMEDOUT, stall)
            if cancelled.wait(pause):
                raise CancelledError
            pause = min(2 * pause, _LONGEST_PAUSE)


def _last_beat(folder: Path) -> int:
    try:
        return (folder / "lock").stat().st_mtime_ns
    except FileNotFoundError:
        return 0
