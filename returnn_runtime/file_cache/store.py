"""From a source to a held copy. Whatever goes wrong here is an OSError, and leaves no partial file."""

import errno
import os
import stat
import threading
import time
from concurrent.futures import CancelledError
from pathlib import Path

from returnn_runtime.file_cache.copying import copy_in_steps
from returnn_runtime.file_cache.entry import Entry, fingerprint
from returnn_runtime.file_cache.holder import Hold, Holder
from returnn_runtime.file_cache.locks import OwnFile, Waiter, try_lock
from returnn_runtime.file_cache.options import CacheOptions
from returnn_runtime.file_cache.space import Space
from returnn_runtime.file_cache.usage import CacheUsage, Tally, readable_size
from returnn_runtime.log import DETAIL, logger


class Store:
    """One process's access to one cache folder."""

    def __init__(self, root: Path, options: CacheOptions, tally: Tally) -> None:
        self._root, self._options, self._tally = root, options, tally
        self._waiter = Waiter(options.max_stall_seconds)
        self._space = Space(root, options, self._waiter)
        self._holder = Holder(self._space.notice_release)

    def find(self, source: str) -> Hold | None:
        """Hold the copy of `source`, if that needs neither copying nor waiting."""
        self._make_private_root()
        entry = Entry.of(self._root, source, os.stat(source))
        if lock := try_lock(entry.folder):
            with lock:
                if entry.is_intact(source):
                    return self._holder.take(entry, source)
        return None

    def fetch(self, source: str, cancelled: threading.Event) -> tuple[Hold, bool]:
        """Hold a current copy of `source`. The flag says whether this call made it."""
        self._make_private_root()
        self._space.sweep()
        if Path(source).parent.parent.parent == self._root:
            return self._hold_again(source, cancelled), False
        for _ in range(int(self._options.num_tries)):
            # Opened even for a hit: only then must NFS ask the server whether the file has changed.
            with open(source, "rb", buffering=0) as original:
                status = os.fstat(original.fileno())
                entry = Entry.of(self._root, source, status)
                with self._lock(entry, status.st_size, cancelled) as lock:
                    is_hit = entry.is_intact(source)
                    if is_hit or self._copy(source, original.fileno(), status, entry, lock, cancelled):
                        return self._holder.take(entry, source), not is_hit
        raise OSError("the file keeps changing")

    def clean(self, size: int) -> int:
        self._make_private_root()
        return self._space.clean(size, threading.Event())

    def _hold_again(self, copy: str, cancelled: threading.Event) -> Hold:
        """A file can be marked twice, as by `CachedFile` and `use_cache_manager`. One copy will do."""
        entry = Entry(Path(copy).parent.parent)
        with self._waiter.lock(entry.folder, cancelled):
            return self._holder.take(entry, copy)

    def _lock(self, entry: Entry, size: int, cancelled: threading.Event) -> OwnFile:
        try:
            return self._waiter.lock(entry.folder, cancelled)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
        self._space.clean(size, cancelled)  # the disk had no room even for the entry's folder
        return self._waiter.lock(entry.folder, cancelled)

    def _copy(
        self, source: str, original: int, status: os.stat_result, entry: Entry, lock: OwnFile, cancel: threading.Event
    ) -> bool:
        """False if the source changed meanwhile."""
        started, size, copied, is_done = time.monotonic(), status.st_size, 0, False
        try:
            has_remains = bool(entry.last_use() or entry.size())
            entry.clear()
            self._space.reserve(entry, size, cancel, recount=has_remains)
            with OwnFile(entry.partial, create=False) as partial:
                for step in copy_in_steps(original, partial.descriptor, size):
                    copied += step
                    lock.beat()
                    if cancel.is_set():
                        raise CancelledError
            if copied != size or fingerprint(os.fstat(original)) != fingerprint(status):
                return False
            entry.publish(source)
            is_done = True
        finally:
            if not is_done:
                entry.remove()
        self._tally.add(CacheUsage(copies=1, copied_bytes=size))
        seconds = time.monotonic() - started
        logger.log(DETAIL, "File cache: copied %s (%s) in %.2f s", source, readable_size(size), seconds)
        return True

    def _make_private_root(self) -> None:
        folder = self._root.parent
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # In a shared /tmp, someone else may have made this folder first.
        status = folder.lstat()
        if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o077:
            raise OSError(errno.EACCES, f"{folder} is not a private folder of this user")
        self._root.mkdir(exist_ok=True)
