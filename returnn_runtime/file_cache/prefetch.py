"""Copying files before they are asked for."""

import os
import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Self

from returnn_runtime.file_cache.holder import Hold
from returnn_runtime.file_cache.store import Store

_CLOSE_SECONDS = 10.0  # a read from a dead server may never return


class Prefetch:
    """Copies files in the background, and holds them until it is closed. `FileCache.prefetch` starts one.

    A file that cannot be copied is passed over in silence: `FileCache.hold` tries again, and reports.
    """

    def __init__(self, store: Store | None, sources: Sequence[str]) -> None:
        self._holds: deque[Hold] = deque()
        self._cancelled = threading.Event()
        self._pid = os.getpid()
        self._thread = threading.Thread(target=self._run, args=(store, sources), name="file-prefetch", daemon=True)
        self._thread.start()

    def wait(self, timeout: float | None = None) -> bool:
        """Wait until every file has had its turn. False if `timeout` seconds pass first."""
        self._thread.join(timeout)
        return not self._thread.is_alive()

    def close(self) -> None:
        """Stop copying, and let go of the files."""
        if os.getpid() == self._pid:
            self._cancelled.set()
            self.wait(_CLOSE_SECONDS)
            self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _run(self, store: Store | None, sources: Sequence[str]) -> None:
        if store is None:
            return
        # First hold what is there already, or the early files could evict the late ones.
        for source in [source for source in sources if not self._take(store, source, may_copy=False)]:
            self._take(store, source, may_copy=True)
        if self._cancelled.is_set():
            self._release()  # `close` may have given up waiting

    def _take(self, store: Store, source: str, *, may_copy: bool) -> bool:
        if not self._cancelled.is_set() and os.path.isfile(source):
            with suppress(OSError, CancelledError):
                if hold := store.fetch(source, self._cancelled)[0] if may_copy else store.find(source):
                    self._holds.append(hold)
                    return True
        return False

    def _release(self) -> None:
        with suppress(IndexError):
            while True:
                self._holds.popleft().release()
