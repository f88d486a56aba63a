"""Making room: what is evicted, and when.

Bytes are added only under the cache's lock, whose owner never waits for that of an entry.

A survey lists the entries by last use. The list stays true while it is worked off, since whatever is used or made
after the survey is younger than all the rest. So many evictions share one survey.
"""

import errno
import math
import os
import shutil
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from returnn_runtime.file_cache.copying import allocate
from returnn_runtime.file_cache.entry import Entry
from returnn_runtime.file_cache.ledger import Ledger
from returnn_runtime.file_cache.locks import OwnFile, Waiter, try_lock
from returnn_runtime.file_cache.options import CacheOptions
from returnn_runtime.file_cache.usage import readable_size

_DAY = 24 * 60 * 60
_SURVEY_LIFETIME = 60.0
_LARGE, _ENTRIES_PER_REFUSAL = 500, 50


class _Candidate(NamedTuple):
    last_use: float
    size: int
    entry: Entry


class Space:
    """One process's view of the room in a cache. The cache's lock keeps its threads apart too."""

    def __init__(self, root: Path, options: CacheOptions, waiter: Waiter) -> None:
        self._root, self._options, self._waiter = root, options, waiter
        self._ledger = Ledger()
        self._oldest_first: deque[_Candidate] = deque()
        self._surveyed_at = -math.inf
        self._quick_refusals = 0  # in a large cache that is all held, not each refused file is worth a survey

    def reserve(self, entry: Entry, size: int, cancelled: threading.Event, *, recount: bool) -> None:
        """Give `entry` a partial file of `size` bytes. If that cannot be done, nothing is evicted."""
        if self._options.max_bytes is not None and size > self._options.max_bytes:
            raise _no_room(size)
        with self._waiter.lock(self._root, cancelled) as lock:
            with self._bookkeeping(recount=recount) as is_fresh:
                self._ledger.reserved.pop(entry.folder.name, None)  # of an earlier try, which left nothing
                self._make_room(size, lock, is_fresh=is_fresh)
                self._evict_old(size, lock)
                self._ledger.reserved[entry.folder.name] = size
            allocate(entry.partial, size)

    def clean(self, size: int, cancelled: threading.Event) -> int:
        """Evict what is old, beyond the limits, or in the way of `size` more bytes. Returns the bytes freed."""
        with self._waiter.lock(self._root, cancelled) as lock, self._bookkeeping(recount=True):
            before = self._ledger.total
            if size:
                self._make_room(size, lock, is_fresh=True)
            while self._oldest_first and self._shortfall(size) > 0:
                self._evict(self._oldest_first.popleft(), lock)
            self._evict_old(size, lock)
            return before - self._ledger.total

    def sweep(self) -> None:
        """Delete what dead copiers have left, if that needs no waiting."""
        with suppress(OSError):
            if (ledger := Ledger.read(self._root)) and ledger.reserved and (lock := try_lock(self._root)):
                with lock:
                    if (ledger := Ledger.read(self._root)) and self._settle(ledger):
                        ledger.write(self._root)

    def notice_release(self) -> None:
        self._quick_refusals = 0

    @contextmanager
    def _bookkeeping(self, *, recount: bool) -> Iterator[bool]:
        """Bring the ledger up to date, and store it after the block. Yields whether that took a survey."""
        is_due = recount or time.monotonic() - self._surveyed_at > _SURVEY_LIFETIME
        if ledger := None if is_due else Ledger.read(self._root):
            self._ledger = ledger
            self._settle(ledger)
        else:
            self._survey()
        try:
            yield ledger is None
        finally:
            self._ledger.write(self._root)

    def _survey(self) -> None:
        ledger, candidates = Ledger(), []
        with os.scandir(self._root) as items:
            entries = [Entry(self._root / item.name) for item in items if item.is_dir(follow_symlinks=False)]
        for entry in entries:
            is_partial, size = entry.is_partial(), entry.size()
            if is_partial:
                ledger.reserved[entry.folder.name] = size
            else:
                ledger.settled += size
            candidates.append(_Candidate(entry.last_use(), size, entry))
        self._settle(ledger)
        self._ledger, self._surveyed_at = ledger, time.monotonic()
        self._oldest_first = deque(sorted(candidates, key=lambda candidate: candidate.last_use))
        self._quick_refusals = 0

    def _settle(self, ledger: Ledger) -> bool:
        """Book the copies that have ended, well or not. False if there is none."""
        before = len(ledger.reserved)
        for name in list(ledger.reserved):
            entry = Entry(self._root / name)
            if lock := try_lock(entry.folder):
                with lock:
                    if entry.is_partial() or not entry.last_use():
                        entry.remove()
                    ledger.settled += entry.size()
            elif entry.folder.exists():
                continue
            del ledger.reserved[name]
        return len(ledger.reserved) < before

    def _shortfall(self, size: int) -> float:
        on_disk = size + self._options.min_free_bytes - shutil.disk_usage(self._root).free
        limit = self._options.max_bytes
        return on_disk if limit is None else max(on_disk, self._ledger.total + size - limit)

    def _make_room(self, size: int, lock: OwnFile, *, is_fresh: bool) -> None:
        needed, searched = self._shortfall(size), len(self._oldest_first)
        while needed > 0:
            if victims := self._choose(needed):
                needed -= sum(self._evict(victim, lock) for victim in victims)
            elif is_fresh:
                self._quick_refusals = searched // _ENTRIES_PER_REFUSAL if searched >= _LARGE else 0
                raise _no_room(size)
            elif self._quick_refusals > 0:
                self._quick_refusals -= 1
                raise _no_room(size)
            else:
                self._survey()
                needed, searched, is_fresh = self._shortfall(size), len(self._oldest_first), True

    def _choose(self, needed: float) -> list[_Candidate]:
        """The oldest idle entries that add up to `needed` bytes, or none. Those in use leave the list."""
        if not any(total >= needed for total in accumulate(candidate.size for candidate in self._oldest_first)):
            return []
        chosen = []
        while self._oldest_first and needed > 0:
            candidate = self._oldest_first.popleft()
            with candidate.entry.if_idle() as is_idle:
                if is_idle and candidate.entry.last_use() == candidate.last_use:
                    chosen.append(candidate)
                    needed -= candidate.size
        if needed > 0:
            self._oldest_first.extend(chosen)
            return []
        return chosen

    def _evict_old(self, size: int, lock: OwnFile) -> None:
        options, disk = self._options, shutil.disk_usage(self._root)
        wanted = -disk.free + max(
            disk.total * options.cleanup_disk_usage_wanted_free_ratio,
            size * options.cleanup_disk_usage_wanted_multiplier,
        )
        while self._oldest_first:
            days = (time.time() - self._oldest_first[0].last_use) / _DAY
            is_unwanted = wanted > 0 and days > options.cleanup_files_wanted_older_than_days
            if not is_unwanted and days <= options.cleanup_files_always_older_than_days:
                break
            wanted -= self._evict(self._oldest_first.popleft(), lock)

    def _evict(self, candidate: _Candidate, lock: OwnFile) -> int:
        entry = candidate.entry
        with entry.if_idle() as is_idle:
            if not is_idle or entry.last_use() != candidate.last_use:
                return 0
            size = entry.size()
            entry.remove()
        self._ledger.forget(entry.folder.name, size)
        lock.beat()
        return size


def _no_room(size: int) -> OSError:
    return OSError(errno.ENOSPC, f"no room for {readable_size(size)}")
